import { isUtf8 } from 'node:buffer';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Decoder, RESP_TYPES } from 'ioredis/built/resp/decoder.js';
import { encodeCommand, ReplyDecoder, ReplyError } from './resp.js';

const bulk = (bytes) =>
  Buffer.concat([Buffer.from(`$${bytes.length}\r\n`), bytes, Buffer.from('\r\n')]);
const line = fc.string().map((text) => text.replace(/[\r\n]/g, ''));
const content = fc.oneof(
  fc.uint8Array({ maxLength: 100 }).map((bytes) => Buffer.from(bytes)),
  fc.string({ unit: 'binary' }).map((text) => Buffer.from(text)),
  fc
    .constantFrom('_payload', '', '\r\n', '\ufffd', '\ufeffa', 'é', 'Ã©')
    .map((text) => Buffer.from(text)),
  fc.constant(Buffer.from([0xe9])),
);
const { reply } = fc.letrec((tie) => ({
  reply: fc.oneof(
    { maxDepth: 4 },
    content.map(bulk),
    fc.maxSafeInteger().map((n) => Buffer.from(`:${n}\r\n`)),
    line.map((text) => Buffer.from(`+${text}\r\n`)),
    line.map((text) => Buffer.from(`-${text}\r\n`)),
    fc.constantFrom(Buffer.from('$-1\r\n'), Buffer.from('*-1\r\n')),
    fc
      .array(tie('reply'), { maxLength: 5 })
      .map((members) => Buffer.concat([Buffer.from(`*${members.length}\r\n`), ...members])),
  ),
}));

function decode(bytes, cuts = [], maxBytes = Infinity) {
  const replies = [];
  const decoder = new ReplyDecoder(
    (each) => replies.push(each),
    () => maxBytes,
  );
  const ends = [...new Set([...cuts.map((cut) => cut % bytes.length), bytes.length])].sort(
    (a, b) => a - b,
  );
  ends.forEach((end, index) => decoder.write(bytes.subarray(ends[index - 1] ?? 0, end)));
  return replies;
}

function decodeWithIoredis(bytes) {
  const replies = [];
  const push = (each) => replies.push(each);
  const getTypeMapping = () => ({ [RESP_TYPES.BLOB_STRING]: Buffer });
  new Decoder({ onReply: push, onErrorReply: push, onPush: push, getTypeMapping }).write(bytes);
  return replies;
}

/** Puts ioredis's values in our terms. Ours are left as they are, but for the class of an error. */
function comparable(value, isOurs) {
  if (Array.isArray(value)) return value.map((member) => comparable(member, isOurs));
  if (value?.message !== undefined) return { error: value.message };
  return !isOurs && Buffer.isBuffer(value) && isUtf8(value) ? value.toString() : value;
}

test('it decodes as ioredis does, wherever the bytes are split', () => {
  fc.assert(
    fc.property(
      fc.array(reply, { minLength: 1, maxLength: 5 }),
      fc.array(fc.nat(), { maxLength: 40 }),
      (replies, cuts) => {
        const bytes = Buffer.concat(replies);
        const expected = comparable(decodeWithIoredis(bytes), false);
        expect(comparable(decode(bytes, cuts), true)).toEqual(expected);
        expect(comparable(decode(bytes, [...bytes.keys()]), true)).toEqual(expected);
      },
    ),
    { seed: 11, numRuns: 400 },
  );
});

test('a command reads back as its arguments', () => {
  fc.assert(
    fc.property(
      fc.array(fc.oneof(content, fc.string({ unit: 'binary' }), fc.integer())),
      (args) => {
        const sent = args.map((arg) => (typeof arg === 'number' ? String(arg) : arg));
        expect(decode(Buffer.from(encodeCommand('set', args)))).toEqual([
          comparable(['set', ...sent], false),
        ]);
      },
    ),
    { seed: 12 },
  );
});

test("past a reply's limit its long strings are dropped, and the next reply starts afresh", () => {
  const long = 'x'.repeat(100);
  const bytes = Buffer.from(encodeCommand('a', [long, long, '1767225600000-0', long]).repeat(2));
  fc.assert(
    fc.property(fc.array(fc.nat()), (cuts) => {
      const expected = ['a', long, null, '1767225600000-0', null];
      expect(decode(bytes, cuts, 150)).toEqual([expected, expected]);
    }),
    { seed: 13 },
  );
});

test('an error is a ReplyError', () => {
  expect(decode(Buffer.from('-NOGROUP gone\r\n'))).toEqual([new ReplyError('NOGROUP gone')]);
});

test.each([
  'HTTP/1.1 400 Bad Request\r\n',
  '$abc\r\n',
  '$99999999999\r\n',
  `+${'x'.repeat(2 ** 21)}`,
])('what is not RESP is refused: %#', (text) =>
  expect(() => decode(Buffer.from(text))).toThrow(/not in Redis's protocol/),
);
