import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { bytesCodec, textCodec } from './codec.js';
import { asRead, decodeEntry, encodeEntry, inspectEntry } from './entry.js';
import { bytesOf } from './fields.js';

const LIMIT = 2 ** 20;
const text = fc.string({ unit: 'binary' });
const bytes = fc.uint8Array().map((array) => Buffer.from(array));
const name = fc.oneof(text, fc.constant('__proto__'));
const FLAT = { format: 'fields' } as const;
const roundTrip = (envelope, format) =>
  decodeEntry(asRead(encodeEntry(envelope, format, LIMIT).map(bytesOf)), format, LIMIT);

describe('entry formats', () => {
  it.each<[string, object, fc.Arbitrary<unknown>]>([
    ['a named field', { field: 'data' }, fc.array(text)],
    ['text', { codec: textCodec }, fc.oneof(text, fc.constant('\uFEFFa'))],
    ['bytes in a named field', { codec: bytesCodec, field: 'data' }, bytes],
    ['flat fields', FLAT, fc.dictionary(name, text, { minKeys: 1 })],
  ])('reads back %s, with the key and the headers', (_, format, payloads) => {
    fc.assert(
      fc.property(payloads, text, fc.dictionary(name, text), (payload, key, headers) => {
        expect(roundTrip({ payload, key, headers }, format)).toEqual({ payload, key, headers });
        expect(roundTrip({ payload }, format).payload).toEqual(payload);
      }),
      { seed: 45 },
    );
  });

  it('writes flat numbers, booleans and dates as their text', () => {
    fc.assert(
      fc.property(
        fc.maxSafeInteger(),
        fc.boolean(),
        fc.date({ noInvalidDate: true }),
        (n, flag, at) => {
          expect(roundTrip({ payload: { n, flag, at, unset: undefined } }, FLAT).payload).toEqual({
            n: String(n),
            flag: String(flag),
            at: at.toISOString(),
          });
        },
      ),
      { seed: 46 },
    );
  });

  it.each([
    [{}],
    [[1]],
    ['text'],
    [{ a: null }],
    [{ a: {} }],
    [{ a: NaN }],
    [{ a: '\uD800' }],
    [{ _key: 'k' }],
    [{ _payload: '1' }],
  ])('refuses %j as flat fields', (payload) => {
    expect(() => encodeEntry({ payload }, FLAT, LIMIT)).toThrow(
      expect.objectContaining({ code: 'INVALID_PAYLOAD' }),
    );
  });

  it('reads any entry or calls it invalid, and can always show it', () => {
    const part = fc.oneof(
      bytes,
      fc.constantFrom('data', '_payload', '_key', '_headers', '_expires', '{}', '1'),
    );
    const formats = fc.constantFrom({}, FLAT, { field: 'data' }, { codec: textCodec });
    fc.assert(
      fc.property(
        fc.array(fc.tuple(part, part), { minLength: 1, maxLength: 4 }),
        formats,
        (pairs, format) => {
          expect(inspectEntry(pairs.flat(), format, LIMIT).payload).toBeDefined();
          try {
            decodeEntry(pairs.flat(), format, LIMIT);
          } catch (error) {
            expect(error).toMatchObject({ code: 'INVALID_MESSAGE' });
          }
        },
      ),
      { seed: 47, numRuns: 500 },
    );
  });
});
