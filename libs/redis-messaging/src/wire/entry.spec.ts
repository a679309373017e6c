import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { readLetter } from './dead-letter.js';
import { asRead, decodeEntry, encodeEntry, inspectEntry } from './entry.js';

const LIMIT = 2 ** 20;
const bytes = (...fields) => asRead(fields.map((field) => Buffer.from(field)));

describe('entries', () => {
  it('reads back the payload, the key and the headers', () => {
    const text = fc.string({ unit: 'binary' });
    fc.assert(
      fc.property(fc.array(text), text, fc.dictionary(text, text), (payload, key, headers) => {
        const envelope = { payload, key, headers };
        expect(decodeEntry(bytes(...encodeEntry(envelope, {}, LIMIT)), {}, LIMIT)).toEqual(
          envelope,
        );
      }),
      { seed: 6 },
    );
  });

  it('keeps a field named __proto__ as data', () => {
    const { payload } = decodeEntry(bytes('__proto__', 'x', 'a', '1'), {}, LIMIT);
    expect(Object.entries(payload as object)).toEqual([
      ['__proto__', 'x'],
      ['a', '1'],
    ]);
  });

  it('gives fields beside _payload as headers', () => {
    expect(decodeEntry(bytes('_payload', '1', 'origin', 'go'), {}, LIMIT).headers).toEqual({
      origin: 'go',
    });
  });

  it.each([
    [['amount', '1', 'amount', '2'], 'two fields of one name'],
    [['_payload', '{"a":'], '_payload is not valid JSON'],
    [['_payload', [0xff]], '_payload is not UTF-8'],
    [['_payload', '1', '_headers', '[]'], '_headers is not a JSON object'],
    [['a', 'x'.repeat(LIMIT)], 'maxMessageBytes'],
  ])('calls an entry with no certain reading invalid (%#)', (fields, message) => {
    expect(() => decodeEntry(bytes(...fields), {}, LIMIT)).toThrow(message);
    expect(inspectEntry(bytes(...fields), {}, LIMIT).payload).toBeDefined();
  });

  it('finds the entry in a dead letter, whatever its own fields are called', () => {
    const field = fc.oneof(fc.constantFrom('_dlq.id', '_dlq.group', '_dlq.packed'), fc.string());
    fc.assert(
      fc.property(fc.array(fc.tuple(field, field)), (pairs) => {
        const own = bytes(...pairs.flat());
        const letter = readLetter([...own, ...bytes('_dlq.id', '1-0', '_dlq.group', '_dlq.id')]);
        expect(letter).toMatchObject({ fields: own, messageId: '1-0', group: '_dlq.id' });
      }),
      { seed: 7 },
    );
  });
});
