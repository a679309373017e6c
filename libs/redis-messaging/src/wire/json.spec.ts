import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { parseJson } from './parse-json.js';
import { stringifyJson } from './stringify-json.js';

const LIMIT = 2 ** 20;
const nested = (depth) => Array.from({ length: depth }).reduce((inner) => [inner], 1);

describe('parseJson', () => {
  it('gives an integer as a number where that is exact, and otherwise as its digits', () => {
    fc.assert(
      fc.property(fc.bigInt(-(2n ** 70n), 2n ** 70n), fc.string(), (integer, text) => {
        const decoy = `${text}\\"${integer}`;
        const parsed = parseJson(`{"s":${JSON.stringify(decoy)},"n":[${integer}]}`);
        const exact = Number.isSafeInteger(Number(integer)) ? Number(integer) : String(integer);
        expect(parsed).toEqual({ s: decoy, n: [exact] });
      }),
      { seed: 1 },
    );
  });

  it.each([
    ['9007199254740991', 9007199254740991],
    ['9007199254740992', '9007199254740992'],
    ['0.30000000000000004', 0.30000000000000004],
    ['1e400', '1e400'],
    ['1e-400', '1e-400'],
    ['1e300', 1e300],
    ['0e-400', 0],
    [`0.${'0'.repeat(400)}1`, `0.${'0'.repeat(400)}1`],
    ['0.00000000000000000000', 0],
    ['12345678901234567891.0', '12345678901234567891.0'],
  ])('reads %s as %p', (text, value) => expect(parseJson(text)).toBe(value));

  it('reads megabytes of escapes beside a long integer', () => {
    const text = '"\\'.repeat(LIMIT);
    expect(parseJson(`[${JSON.stringify(text)},12345678901234567890]`)).toEqual([
      text,
      '12345678901234567890',
    ]);
  });
});

describe('stringifyJson', () => {
  it('either refuses a value or sends what will arrive', () => {
    const anything = fc.anything({
      withBigInt: true,
      withMap: true,
      withSet: true,
      withTypedArray: true,
    });
    const plain = (value) => {
      if (Array.isArray(value)) return value.map(plain);
      if (Object.prototype.toString.call(value) !== '[object Object]')
        return value === 0 ? 0 : value;
      return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, plain(member)]));
    };
    fc.assert(
      fc.property(anything, (value) => {
        let text;
        try {
          text = stringifyJson(value, LIMIT);
        } catch (error) {
          expect(error).toMatchObject({ code: 'INVALID_PAYLOAD', outcome: 'not-sent' });
          return;
        }
        expect(parseJson(text)).toEqual(plain(value));
      }),
      { seed: 2, numRuns: 500 },
    );
  });

  it.each([
    [{ items: [{ price: NaN }] }, 'payload.items[0].price is NaN'],
    [{ 'a b': 2n ** 53n }, 'payload["a b"] is a BigInt'],
    [[1, undefined], 'payload[1] is undefined'],
    [{ at: new Date(NaN) }, 'payload.at is an invalid Date'],
    [{ file: Buffer.from('x') }, 'payload.file is a Buffer'],
    [{ error: new Error('x') }, 'payload.error is of type Error'],
    [{ user: Promise.resolve(1) }, 'payload.user is of type Promise'],
  ])('names the path of a bad value (%#)', (value, message) => {
    expect(() => stringifyJson(value, LIMIT)).toThrow(message);
  });

  it('writes a BigInt as its toJSON has it, if the app gave it one', () => {
    const payload = { id: 2n ** 64n, items: [{ toJSON: () => 7n }] };
    try {
      BigInt.prototype.toJSON = function () {
        return this.toString();
      };
      expect(stringifyJson(payload, LIMIT)).toBe('{"id":"18446744073709551616","items":["7"]}');

      BigInt.prototype.toJSON = function () {
        return this;
      };
      expect(() => stringifyJson(payload, LIMIT)).toThrow('payload.id is a BigInt');

      if (!JSON.rawJSON) return;
      BigInt.prototype.toJSON = function () {
        return JSON.rawJSON(this.toString());
      };
      expect(stringifyJson(payload, LIMIT)).toBe('{"id":18446744073709551616,"items":[7]}');
    } finally {
      delete BigInt.prototype.toJSON;
    }
  });

  it('takes a value that appears twice, but no cycle', () => {
    const shared: any = {};
    expect(stringifyJson([shared, shared], LIMIT)).toBe('[{},{}]');
    shared.self = shared;
    expect(() => stringifyJson(shared, LIMIT)).toThrow('payload.self is a circular reference');
  });

  it.each([
    [6.022e23, '6.022e+23'],
    [-1e20, '-1e+20'],
    [2 ** 53, '9.007199254740992e+15'],
    [2 ** 53 - 1, '9007199254740991'],
    [{ toJSON: () => new Date(0) }, '"1970-01-01T00:00:00.000Z"'],
  ])('writes %p as %s', (value, text) => expect(stringifyJson(value, LIMIT)).toBe(text));

  it('writes the same text beside a large number as without one', () => {
    fc.assert(
      fc.property(fc.jsonValue({ stringUnit: 'binary' }), (value) => {
        const payload = { value, gone: undefined, at: new Date(0) };
        expect(stringifyJson([payload, 1e20], LIMIT)).toBe(
          `[${stringifyJson(payload, LIMIT)},1e+20]`,
        );
      }),
      { seed: 6, numRuns: 300 },
    );
  });

  it('writes any depth, and refuses a small graph that would print without end', () => {
    expect(stringifyJson(nested(100_000), LIMIT)).toHaveLength(200_001);
    const endless = () => ({ toJSON: () => ({ next: endless() }) });
    expect(() => stringifyJson(endless(), LIMIT)).toThrow('maxMessageBytes');
    const doubling = Array.from({ length: 100 }).reduce((inner) => [inner, inner], 1);
    expect(() => stringifyJson(doubling, LIMIT)).toThrow('maxMessageBytes');
  });
});
