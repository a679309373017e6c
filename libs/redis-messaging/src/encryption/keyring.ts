import {
  createCipheriv,
  createDecipheriv,
  createSecretKey,
  hkdfSync,
  type KeyObject,
  randomBytes,
} from 'node:crypto';
import { BoundedCache } from '../async/bounded-cache.js';
import { invalidMessage, MissingKeyError } from '../errors.js';
import { bytesOf, type Written } from '../wire/fields.js';
import { CIPHERTEXT_START, KEY_ID, NONCE_BYTES, SALT_BYTES, TAG_BYTES } from './ciphertext.js';

const ALGORITHM = 'aes-256-gcm';
const GCM_OPTIONS = { authTagLength: TAG_BYTES };
/** In base64url. */
const SALT_LENGTH = Math.ceil((SALT_BYTES * 4) / 3);
const HKDF_INFO = 'nestjs-redis-messaging';
/** Far below what GCM allows for one key, even if every value is large. */
const VALUES_PER_SUBKEY = 2 ** 24;

/** The `encryption` option, checked. A `KeyObject` doesn't show its bytes if it is logged. */
export interface EncryptionSettings {
  readonly current: string | undefined;
  readonly keys: ReadonlyMap<string, KeyObject>;
}

interface Subkey {
  /** Of the key that it is derived from. */
  readonly id: string;
  readonly key: KeyObject;
  /** How each value under it starts. */
  readonly header: string;
}

/**
 * Encrypts and decrypts single values with AES-256-GCM. A keyring encrypts under a subkey of its
 * own, derived from the current key and a random salt, and counts its nonces. So no key and nonce
 * meet twice, however many processes share the key.
 */
export class Keyring {
  private readonly subkeys = new BoundedCache<Subkey>();
  private last: Subkey | undefined;
  private own: Subkey | undefined;
  /** How many values its own subkey has encrypted, which is the next one's nonce. */
  private count = 0;

  constructor(
    private readonly settings: EncryptionSettings | undefined,
    private readonly valuesPerSubkey: number = VALUES_PER_SUBKEY,
  ) {}

  get encrypts(): boolean {
    return this.settings?.current !== undefined;
  }

  /** The value can be decrypted only with the same `scope`. */
  encrypt(value: Written, scope: Buffer): string {
    if (!this.own || this.count === this.valuesPerSubkey) {
      this.own = this.derive(
        this.settings!.current!,
        randomBytes(SALT_BYTES).toString('base64url'),
      );
      this.count = 0;
    }
    const nonce = Buffer.allocUnsafe(NONCE_BYTES).fill(0);
    nonce.writeUInt32BE(this.count++, NONCE_BYTES - 4);
    const cipher = createCipheriv(ALGORITHM, this.own.key, nonce, GCM_OPTIONS).setAAD(scope);
    const parts = [nonce, cipher.update(bytesOf(value)), cipher.final(), cipher.getAuthTag()];
    return this.own.header + Buffer.concat(parts).toString('base64url');
  }

  /** Throws a `MissingKeyError`, or an `INVALID_MESSAGE` error if the value is not as it was written. */
  decrypt(ciphertext: string, scope: Buffer): Buffer {
    const bodyAt = ciphertext.indexOf(':', CIPHERTEXT_START.length) + SALT_LENGTH + 2;
    const { id, key } = this.subkeyOf(ciphertext.slice(0, bodyAt));
    try {
      const bytes = Buffer.from(ciphertext.slice(bodyAt), 'base64url');
      const decipher = createDecipheriv(
        ALGORITHM,
        key,
        bytes.subarray(0, NONCE_BYTES),
        GCM_OPTIONS,
      );
      decipher.setAAD(scope).setAuthTag(bytes.subarray(-TAG_BYTES));
      const value = decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES));
      decipher.final();
      return value;
    } catch {
      throw invalidMessage(
        `A value can't be decrypted with the key "${id}". It was changed or copied from another stream, or its writer has another key under that id.`,
      );
    }
  }

  /** Most values have the header of the one before, and comparing is quicker than a lookup. */
  private subkeyOf(header: string): Subkey {
    if (this.last?.header === header) return this.last;
    const [, id = '', salt = ''] = header.split(':');
    if (!KEY_ID.test(id) || !header.endsWith(':'))
      throw invalidMessage('An encrypted value is damaged.');
    if (!this.settings?.keys.has(id)) throw new MissingKeyError(id);
    return (this.last = this.subkeys.get(`${id}:${salt}`, () => this.derive(id, salt)));
  }

  private derive(id: string, salt: string): Subkey {
    const key = this.settings!.keys.get(id)!;
    const derived = hkdfSync('sha256', key, Buffer.from(salt, 'base64url'), HKDF_INFO, 32);
    const header = `${CIPHERTEXT_START}${id}:${salt}:`;
    return { id, key: createSecretKey(Buffer.from(derived)), header };
  }
}
