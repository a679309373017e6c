import { expect, test } from '@jest/globals';
import { CauseLabel, causeOf } from './cause.js';

const of = (message: string, cause?: string) =>
  causeOf('failed', JSON.stringify({ name: 'Error', message, cause }));
const LONG = 'The query failed. '.repeat(100);

test.each([
  ['The provider answered 404', 'The provider answered 503'],
  ['500 Internal', '503 Internal'],
  ['POST /charge failed (502)', 'POST /charge failed (504)'],
  ['{"statusCode":404}', '{"statusCode":500}'],
  ['HTTP_500', 'HTTP_503'],
  ['Invalid 400', 'Invalid 422'],
  ['SQLSTATE 23505', 'SQLSTATE 40P01'],
  ['Prisma says P2002', 'Prisma says P2025'],
  ['order 1 got 404', 'order 1 got 500'],
  [`${LONG}deadlock`, `${LONG}no such column`],
])('different errors are two causes: %#', (a, b) => {
  expect(of(a).id).not.toBe(of(b).id);
});

test.each([
  ['order 17 timed out', 'order 404 timed out'],
  ['GET /orders/500 gave 503', 'GET /orders/12 gave 503'],
  ['{"orderId":404}', '{"orderId":7}'],
  ['order-500 is gone', 'order-8 is gone'],
  ['No reply in 500 ms', 'No reply in 20 ms'],
  ['No charge ch_3Mx9', 'No charge ch_1Abc'],
  ['No 3f2b8c1e-abcd-4e5f-8a9b-0c1d2e3f4a5b', 'No deadbeef-1234-4abc-beef-0c1d2e3f4a5b'],
])('errors that differ by an id are one cause: %s', (a, b) => {
  expect(of(a).id).toBe(of(b).id);
});

test("an error's own cause tells it apart", () => {
  const closed = of('fetch failed', 'other side closed');
  expect(closed.id).not.toBe(of('fetch failed', 'self-signed certificate').id);
  expect(String(new CauseLabel(closed))).toBe('Error: fetch failed (other side closed)');
});

test('a label gives examples where the errors differ, and the value where they agree', () => {
  const label = new CauseLabel(of('order 17 of shop 3 timed out'));
  label.add(of('order 18 of shop 3 timed out'));
  expect(String(label)).toBe('Error: order <17, 18> of shop 3 timed out');
  label.add(of('order 19 of shop 3 timed out'));
  expect(String(label)).toBe('Error: order <17, 18, …> of shop 3 timed out');
});

test.each(['', 'null', '{"name":1}', 'not JSON'])('any stored text has a cause: %j', (text) => {
  expect(causeOf('failed', text).id).toMatch(/^[\da-f]{12}$/);
});

test.each([
  ['declined: R01', 'declined: R10'],
  ['failed with error 51', 'failed with error 05'],
  ['Error 1062: refused', 'Error 1213: refused'],
])('"%s" and "%s" are different causes', (...messages) => {
  const [a, b] = messages.map((message) =>
    causeOf('failed', JSON.stringify({ name: 'Error', message })),
  );
  expect(a.id).not.toBe(b.id);
});
