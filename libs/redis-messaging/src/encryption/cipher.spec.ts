import { createDecipheriv, hkdfSync, randomBytes } from 'node:crypto';
import { inspect } from 'node:util';
import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { encryption } from '../options/encryption-options.js';
import { textOrBytes } from '../wire/message.js';
import { Cipher } from './cipher.js';
import { decryptedSizeOf } from './ciphertext.js';
import { Keyring } from './keyring.js';

const KEY = randomBytes(32);
const SETTINGS = encryption({ current: 'a', keys: { a: KEY } }, 'encryption');
const SEED = { seed: 1 };

const cipherOf = (scope = 'orders', keyring = new Keyring(SETTINGS)) => new Cipher(keyring, scope);
const text = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.constantFrom('"value":', '",', '\\', '\u2028', '\n', '\x01enc:a:b:c', ',"scope":"x"}'),
);
const value = fc.oneof(text, fc.jsonValue(), fc.dictionary(text, text));

describe('a journal', () => {
  const secret = value.map((data) => ['secret', data]);
  const line = fc.oneof(
    fc.tuple(text, secret),
    fc.tuple(text),
    fc.record({ done: text, generation: fc.nat(), keepsErrors: fc.constant(true), value: secret }),
    fc.record({
      caught: text,
      call: fc.nat(),
      after: fc.option(text, { nil: undefined }),
      error: secret,
    }),
    fc.record({ failed: text, failures: fc.nat(), error: secret }),
    fc.record({ failed: text, failures: fc.nat(), delay: fc.nat() }),
    fc.record({ nested: text, inside: text }),
  );
  const journal = fc
    .array(line)
    .map((lines) => lines.map((each) => `${JSON.stringify(each)}\n`).join(''));

  it('has no value in the clear, whatever its names, and reads back the same', () => {
    fc.assert(
      fc.property(journal, (lines) => {
        const stored = cipherOf().encryptJournal(lines);
        expect(stored).not.toContain('["secret"');
        expect(cipherOf().decryptJournal(stored)).toBe(lines);
        expect(decryptedSizeOf(stored)).toBe(Buffer.byteLength(lines));
      }),
      SEED,
    );
  });

  it('is read as it is if it was written in the clear, even if a value looks encrypted', () => {
    fc.assert(
      fc.property(journal, (lines) => expect(cipherOf().decryptJournal(lines)).toBe(lines)),
      SEED,
    );
  });
});

describe('an entry', () => {
  it('reads back with any text or bytes, and keeps its key readable', () => {
    const payload = fc.oneof(
      text,
      fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    );
    fc.assert(
      fc.property(payload, text, (body, key) => {
        const stored = cipherOf().encryptEntry(['data', body, '_key', key], {});
        expect(stored).toEqual(['data', expect.stringContaining('\x01enc:a:'), '_key', key]);
        expect(cipherOf().decryptEntry(stored)).toEqual(['data', textOrBytes(body), '_key', key]);
      }),
      SEED,
    );
  });

  it('is refused in the clear if it would pass for an encrypted one', () => {
    for (const body of ['\x01enc:a', Buffer.from('\x01enc:a')])
      expect(() => cipherOf().encryptEntry(['data', body], { encrypt: false })).toThrow(
        'must not start',
      );
  });
});

describe('a value', () => {
  const stored = cipherOf().encrypt('"card 4242"');

  it('has the documented form, which another program can decrypt', () => {
    const [start, id, salt, body] = stored.split(':');
    const bytes = Buffer.from(body, 'base64url');
    const key = hkdfSync(
      'sha256',
      KEY,
      Buffer.from(salt, 'base64url'),
      'nestjs-redis-messaging',
      32,
    );
    const decipher = createDecipheriv('aes-256-gcm', Buffer.from(key), bytes.subarray(0, 12));
    decipher.setAAD(Buffer.from('orders')).setAuthTag(bytes.subarray(-16));
    const clear = Buffer.concat([decipher.update(bytes.subarray(12, -16)), decipher.final()]);
    expect([start, id, clear.toString()]).toEqual(['\x01enc', 'a', '"card 4242"']);
  });

  it('is invalid in another stream, with a changed character, or cut short', () => {
    const invalid = expect.objectContaining({ code: 'INVALID_MESSAGE' });
    expect(() => cipherOf('refunds').decrypt(stored)).toThrow(invalid);
    for (let at = '\x01enc:a:'.length; at < stored.length - 1; at++) {
      const other = /[A-P]/.test(stored[at]) ? 'w' : 'A';
      expect(() => cipherOf().decrypt(stored.slice(0, at) + other + stored.slice(at + 1))).toThrow(
        invalid,
      );
      expect(() => cipherOf().decrypt(stored.slice(0, at))).toThrow(invalid);
    }
  });

  it('never shares its subkey and nonce with another, and a subkey is renewed by count', () => {
    const ciphers = [1, 2].map(() => cipherOf('orders', new Keyring(SETTINGS, 10)));
    const values = ciphers.flatMap((cipher) =>
      Array.from({ length: 50 }, () => cipher.encrypt('1')),
    );
    const parts = values.map((each) => each.split(':'));
    expect(new Set(parts.map(([, , salt]) => salt)).size).toBe(10);
    expect(new Set(parts.map(([, , salt, body]) => salt + body.slice(0, 16))).size).toBe(100);
    expect(values.map((each) => cipherOf().decrypt(each))).toEqual(values.map(() => '1'));
  });
});

describe('the option', () => {
  const hex = KEY.toString('hex');

  it.each([
    ['a Buffer', KEY],
    ['hex', hex],
    ['hex in capitals, with a newline', `${hex.toUpperCase()}\n`],
    ['base64', KEY.toString('base64')],
    ['base64url', KEY.toString('base64url')],
  ])('takes a key as %s', (_, key) => {
    const { current, keys } = encryption({ current: 2027, keys: { 2027: key } }, 'encryption');
    expect([current, keys.get('2027').export().toString('hex')]).toEqual(['2027', hex]);
  });

  it.each([
    [
      { current: 'a', keys: { a: hex.slice(2) } },
      'the key "a" must be 32 bytes, as a Buffer, hex or base64, but it has 31',
    ],
    [{ current: 'a', keys: { a: Buffer.from(hex) } }, 'it has 64'],
    [{ current: 'a', keys: { a: `${hex}!` } }, 'it is none of those'],
    [{ current: 'a', keys: { a: undefined } }, 'Is an environment variable unset?'],
    [{ current: 'b', keys: { a: hex } }, '"current" names none of the keys, whose ids are a'],
    [{ current: '', keys: { a: hex } }, '"current" must be an id'],
    [{ current: hex, keys: { a: hex } }, '"current" must be an id'],
    [{ keys: { [hex]: 'a' } }, 'each id in "keys" must be an id'],
    [{ curent: 'a', keys: { a: hex } }, 'takes only "current" and "keys"'],
    [{ keys: [hex] }, 'takes only "current" and "keys"'],
    [hex, 'takes only "current" and "keys"'],
  ])('refuses bad case %#, and quotes no key', (option, message) => {
    expect(() => encryption(option, 'encryption')).toThrow(message);
    expect(() => encryption(option, 'encryption')).not.toThrow(hex.slice(4, 16));
  });

  it('shows no key if it is logged', () => {
    const logged = inspect([SETTINGS, new Keyring(SETTINGS)], { depth: null, showHidden: true });
    expect(logged.replace(/\s/g, '')).not.toContain(hex.slice(0, 12));
  });
});
