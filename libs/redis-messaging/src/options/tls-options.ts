import type { ConnectionOptions as TlsOptions } from 'node:tls';
import { flag, invalidOption, isObject } from './checks.js';

/** ioredis's names for Redis Cloud's authorities. */
const PROFILES = ['RedisCloudFixed', 'RedisCloudFlexible'];

/** Node's TLS options, or `false` for none. No error shows the value, which may be a private key. */
export function tlsOptions(value: unknown, where: string): TlsOptions | false {
  if (typeof value === 'string' && PROFILES.includes(value))
    return { profile: value } as TlsOptions;
  if (isObject(value) && !ArrayBuffer.isView(value)) return checked(value, where);
  try {
    return flag(value, where) && {};
  } catch {
    throw invalidOption(`${where} must be true, false or Node's TLS options, such as { ca }.`);
  }
}

function checked(given: Record<string, unknown>, where: string): TlsOptions {
  for (const key of ['ca', 'cert', 'key']) {
    const isPath = [given[key]]
      .flat()
      .some((each) => typeof each === 'string' && each !== '' && !each.includes('-----BEGIN'));
    if (isPath) {
      throw invalidOption(`${where}: "${key}" must be the contents of a PEM file, not its path.`);
    }
  }
  const { rejectUnauthorized } = given;
  if (rejectUnauthorized === undefined || rejectUnauthorized === null) return given;
  return {
    ...given,
    rejectUnauthorized: flag(rejectUnauthorized, `${where}: "rejectUnauthorized"`),
  };
}
