import { CallError, isOutage } from './call-error.js';
import type { Connection } from './connection.js';

/** The lines of `INFO`, by name. Empty where the server refuses the command. */
export type ServerInfo = ReadonlyMap<string, string>;

export async function readInfo(connection: Connection, section?: 'memory'): Promise<ServerInfo> {
  try {
    const text = String(await connection.call('info', section ? [section] : []));
    const lines = [...text.matchAll(/^(\w+):(.*)$/gm)];
    return new Map(lines.map(([, name, value]): [string, string] => [name!, value!]));
  } catch (error) {
    if (error instanceof CallError && !isOutage(error)) return new Map();
    throw error;
  }
}

/** The policy by which a server deletes keys when it is full, if it does. A host may hide its limit. */
export function evictionPolicyOf(info: ServerInfo): string | undefined {
  const policy = info.get('maxmemory_policy');
  return policy === 'noeviction' || info.get('maxmemory') === '0' ? undefined : policy;
}

/** A server's memory, in bytes. With no `maxmemory`, the limit is the machine's. */
export interface Memory {
  readonly used: number;
  readonly limit: number;
}

/** `undefined` if the server shows too little to tell how full it is. */
export function memoryOf(info: ServerInfo): Memory | undefined {
  const used = Number(info.get('used_memory'));
  const limit = Number(info.get('maxmemory')) || Number(info.get('total_system_memory'));
  return used > 0 && limit > 0 ? { used, limit } : undefined;
}
