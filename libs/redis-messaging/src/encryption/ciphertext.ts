import type { Written } from '../wire/fields.js';

// The stored form of an encrypted value: `\x01enc:<key id>:<salt>:<nonce, data and tag>`, with both
// of the last in base64url. JSON never holds that first byte, so a script can put the value where a
// JSON value goes, and a reader that doesn't decrypt it fails to parse it.
export const CIPHERTEXT_START = '\x01enc:';
export const KEY_ID = /^[\w.-]{1,32}$/;
export const SALT_BYTES = 16;
export const NONCE_BYTES = 12;
export const TAG_BYTES = 16;

const CIPHERTEXTS = new RegExp(`${CIPHERTEXT_START}[\\w.:-]*`, 'g');

/** Whether the whole of a field's value is encrypted. */
export function isCiphertext(value: Written): value is string {
  return typeof value === 'string' && value.startsWith(CIPHERTEXT_START);
}

export function hasCiphertext(json: string): boolean {
  return json.includes(CIPHERTEXT_START);
}

export function replaceCiphertexts(json: string, replace: (ciphertext: string) => string): string {
  return hasCiphertext(json) ? json.replace(CIPHERTEXTS, replace) : json;
}

/** The bytes that the JSON will have once it is decrypted. It needs no key. */
export function decryptedSizeOf(json: string): number {
  let bytes = 0;
  const rest = replaceCiphertexts(json, (ciphertext) => {
    const body = ciphertext.slice(ciphertext.lastIndexOf(':') + 1);
    bytes += Buffer.byteLength(body, 'base64url') - NONCE_BYTES - TAG_BYTES;
    return '';
  });
  return bytes + Buffer.byteLength(rest);
}

/** The JSON with a note in the place of each encrypted value, for code that needs only its structure. */
export function withoutCiphertexts(json: string): string {
  return replaceCiphertexts(json, () => '"(encrypted)"');
}
