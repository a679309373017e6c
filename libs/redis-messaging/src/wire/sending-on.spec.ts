import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { checkAddOptions } from '../options/write-options.js';
import { asRead, decodeEntry, encodeEntry } from './entry.js';
import { bytesOf } from './fields.js';
import { decodeMessage, encodeMessage } from './message.js';
import { parseJson } from './parse-json.js';
import { stringifyJson } from './stringify-json.js';

const LIMIT = 2 ** 20;

const entryTrip = (envelope, format) =>
  decodeEntry(asRead(encodeEntry(envelope, format, LIMIT).map(bytesOf)), format, LIMIT);

const MESSAGE_TRIPS = {
  'a channel message': (payload) => decodeMessage(bytesOf(encodeMessage(payload, LIMIT))),
  'a job': (payload) => entryTrip({ payload }, { kind: 'queue' }).payload,
};
const TRIPS = {
  ...MESSAGE_TRIPS,
  'an entry': (payload) => entryTrip({ payload }, {}).payload,
  "a step's result": (result) => parseJson(stringifyJson(result, LIMIT)),
};

/** Numbers as other languages write them. None is negative zero, which is sent as 0. */
const number = fc.oneof(
  fc.bigInt(-(2n ** 80n), 2n ** 80n).map(String),
  fc.stringMatching(/^-?[1-9]\d{0,2}(\.\d{1,20})?([eE][+-]?\d{1,3})?$/),
  fc.stringMatching(/^-?[1-9](\.\d{1,17})?e(1[5-9]|2[0-2])$/),
);
const name = fc
  .oneof(fc.string(), fc.constantFrom('__proto__', 'toJSON', 'constructor', '\ud800'))
  .map((text) => JSON.stringify(text));
const objectOf = (member) =>
  fc
    .array(fc.tuple(name, member), { maxLength: 4 })
    .map((pairs) => `{${pairs.map((pair) => pair.join(':')).join()}}`);
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 3 },
    number,
    name,
    number.map((text) => `"${text}"`),
    fc.constantFrom('true', 'false', 'null'),
    fc.array(tie('json'), { maxLength: 4 }).map((members) => `[${members.join()}]`),
    objectOf(tie('json')),
  ),
}));

/** Alone, it would be bare text, and jobs that are stored as such text must stay text. */
const isBareLargeNumber = (value, way) =>
  way in MESSAGE_TRIPS && typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;

function expectUnchanged(value, way, trip) {
  if (!isBareLargeNumber(value, way)) return expect(trip(value)).toEqual(value);
  expect(() => trip(value)).toThrow(/Put it in an object/);
  expect(trip([value])).toEqual([value]);
}

it.each(Object.entries(MESSAGE_TRIPS))('text such as 6.022e+23 stays text, as %s', (_, trip) => {
  expect(decodeMessage(Buffer.from('6.022e+23'))).toBe('6.022e+23');
  expect(trip('6.022e+23')).toBe('6.022e+23');
});

describe('what arrives can be sent on', () => {
  it.each(Object.entries(TRIPS))('any JSON, as %s', (way, trip) => {
    fc.assert(
      fc.property(json, (text) => {
        expectUnchanged(parseJson(text), way, trip);
      }),
      { seed: 7, numRuns: 500 },
    );
  });

  it.each(Object.entries(TRIPS))('any finite number, as %s', (way, trip) => {
    const numbers = fc.oneof(
      fc.double({ noNaN: true, noDefaultInfinity: true }),
      fc.double({ min: 2 ** 52, max: 1e22, noNaN: true }),
    );
    fc.assert(
      fc.property(numbers, (value) => expectUnchanged(value + 0, way, trip)),
      { seed: 8, numRuns: 500 },
    );
  });

  it.each(Object.entries(MESSAGE_TRIPS))('any bytes, as %s', (_, trip) => {
    fc.assert(
      fc.property(fc.oneof(fc.uint8Array(), number), (bytes) => {
        const arrived = decodeMessage(Buffer.from(bytes));
        expect(trip(arrived)).toEqual(arrived);
      }),
      { seed: 9, numRuns: 500 },
    );
  });

  it('any JSON object, as headers', () => {
    fc.assert(
      fc.property(objectOf(json), (text) => {
        const { headers } = decodeEntry(['_payload', '1', '_headers', text], {}, LIMIT);
        expect(entryTrip({ payload: 1, ...checkAddOptions({ headers }) }, {}).headers).toEqual(
          headers,
        );
      }),
      { seed: 10, numRuns: 300 },
    );
  });
});
