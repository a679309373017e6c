import { Cipher } from '../../libs/redis-messaging/src/encryption/cipher.js';
import { Keyring } from '../../libs/redis-messaging/src/encryption/keyring.js';
import {
  encryption,
  type EncryptionOptions,
} from '../../libs/redis-messaging/src/options/encryption-options.js';
import { StreamKeys } from '../../libs/redis-messaging/src/wire/keys.js';

const KEYS = { even: '02'.repeat(32), odd: '01'.repeat(32) };
const keyring = new Keyring(encryption({ keys: KEYS }, 'The keys'));

/** Processes take turns between two keys, as in a rotation that never ends. */
export function encryptionOf(processNumber: number): EncryptionOptions {
  return { current: processNumber % 2 === 0 ? 'even' : 'odd', keys: KEYS };
}

/** For an audit, which reads what is stored under this key with or without `--encrypt`. */
export function cipherOf(key: string): Cipher {
  return new Cipher(keyring, new StreamKeys(key, ''));
}
