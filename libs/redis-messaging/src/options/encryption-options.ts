import { createSecretKey, type KeyObject } from 'node:crypto';
import { types } from 'node:util';
import { KEY_ID } from '../encryption/ciphertext.js';
import type { EncryptionSettings } from '../encryption/keyring.js';
import { isRecord } from '../wire/record.js';
import { invalidOption } from './checks.js';

/** The keys that stored values are encrypted with. */
export interface EncryptionOptions {
  /** The id of the key that encrypts. Default: none, so the process only decrypts, and writes in the clear. */
  current?: string | number | undefined;
  /** Each key by its id, as 32 bytes in a `Buffer`, hex or base64. An unset key stops the boot. */
  keys: Readonly<Record<string, Uint8Array | string | undefined>>;
}

const KEY_BYTES = 32;

/** A key can end up in the wrong place, so these errors quote nothing that could be one. */
export function encryption(value: unknown, where: string): EncryptionSettings {
  const { current, keys: given, ...others } = isRecord(value) ? value : ({} as EncryptionOptions);
  const entries = Object.entries(isRecord(given) ? given : {});
  if (entries.length === 0 || Object.keys(others).length > 0) {
    throw invalidOption(
      `${where} takes only "current" and "keys", as in { current: '2027', keys: { '2027': key } }.`,
    );
  }
  const keys = new Map(
    entries.map(([name, key]) => {
      const id = keyId(name, `${where}: each id in "keys"`);
      return [id, secretKey(key, `${where}: the key "${id}"`)];
    }),
  );
  const id = current === undefined ? current : keyId(current, `${where}: "current"`);
  if (id === undefined || keys.has(id)) return { current: id, keys };
  throw invalidOption(
    `${where}: "current" names none of the keys, whose ids are ${[...keys.keys()].join(', ')}.`,
  );
}

function keyId(value: unknown, where: string): string {
  const id = typeof value === 'string' || typeof value === 'number' ? String(value).trim() : '';
  if (KEY_ID.test(id)) return id;
  throw invalidOption(`${where} must be an id of 1 to 32 letters, digits, ".", "-" or "_".`);
}

function secretKey(value: unknown, where: string): KeyObject {
  const bytes = typeof value === 'string' ? bytesIn(value.trim()) : value;
  if (types.isUint8Array(bytes) && bytes.length === KEY_BYTES) return createSecretKey(bytes);
  if (value === undefined || value === '')
    throw invalidOption(`${where} is empty. Is an environment variable unset?`);
  const fault = types.isUint8Array(bytes) ? `has ${bytes.length}` : 'is none of those';
  throw invalidOption(
    `${where} must be ${KEY_BYTES} bytes, as a Buffer, hex or base64, but it ${fault}. Make one with "openssl rand -hex ${KEY_BYTES}".`,
  );
}

function bytesIn(text: string): Buffer | undefined {
  if (/^([\da-f]{2})+$/i.test(text)) return Buffer.from(text, 'hex');
  return /^[\w+/-]+={0,2}$/.test(text) ? Buffer.from(text, 'base64') : undefined;
}
