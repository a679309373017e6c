import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { batchesOf } from './batches.js';
import { decodeBody, encodeBody } from './row-body.js';
import { identifier, sql } from './sql.js';

const text = fc.string({ unit: 'binary' });

test("a row's body reads back as it was, and holds nothing that a text column refuses", () => {
  const field = fc.oneof(
    text,
    fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  );
  fc.assert(
    fc.property(fc.record({ fields: fc.array(field), dedupeKey: text, ttl: fc.nat() }), (body) => {
      expect(encodeBody(body)).not.toContain('\u0000');
      expect(decodeBody(encodeBody(body))).toEqual(body);
    }),
    { seed: 1 },
  );
});

test('a value never enters the SQL, and a name brings no quote or placeholder into it', () => {
  fc.assert(
    fc.property(fc.string({ minLength: 1 }), text, text, (name, first, second) => {
      const statement = sql`SELECT ${first} FROM ${sql`${identifier(name)} WHERE ${second}`} END`;
      expect(statement.values).toEqual([first, second]);
      expect(statement.text).toMatch(/^SELECT \$1::text FROM (U&)?"[^"?$']+" WHERE \$2::text END$/);
    }),
    { seed: 2 },
  );
});

test('a quoted value reads back as it was, and never ends its quotes', () => {
  const tricky = fc.string({ unit: fc.constantFrom("'", '\\', '$', '&', 'a', ';', 'é') });
  fc.assert(
    fc.property(tricky, (value) => {
      const [, quoted] = /^E'((?:[^'\\]|''|\\\\)*)'::text$/.exec(sql`${value}`.textWithLiterals);
      expect(quoted.replace(/(['\\])\1/g, '$1')).toBe(value);
    }),
    { seed: 4 },
  );
});

test('batches keep every row in order, and only a row alone passes the limit of bytes', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(1_500_000)), (sizes) => {
      const batches = [...batchesOf([...sizes.entries()])];
      expect(batches.flat()).toEqual([...sizes.keys()]);
      for (const ids of batches.filter(({ length }) => length !== 1))
        expect(ids.reduce((sum, id) => sum + sizes[id], 0)).toBeLessThanOrEqual(2 ** 19);
    }),
    { seed: 3 },
  );
});
