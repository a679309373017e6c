import { expect, test } from '@jest/globals';
import { StreamKeys } from './keys.js';
import { dedupeAlias, outboxScheduleId, readOutboxScheduleId } from './outbox-schedule-id.js';

const SENDER = '0123456789ab';
const [orders, refunds] = [new StreamKeys('orders', ''), new StreamKeys('refunds', '')];

test("an id gives back its due time and dedupe alias, for its own stream alone, and sorts by its sender's count", () => {
  let seed = 22;
  const below = (limit: number): number => (seed = (seed * 48_271) % 2_147_483_647) % limit;
  const ids = Array.from({ length: 300 }, (_, count) => {
    const due = below(10 ** below(10)) * below(10_000);
    const dedupeKey = count % 2 === 0 ? undefined : `{cart} ${below(1000)}`;
    const alias = dedupeKey && dedupeAlias(dedupeKey);
    const id = outboxScheduleId(SENDER + count.toString(16).padStart(12, '0'), orders, due, alias);
    expect(readOutboxScheduleId(orders, id)).toMatchObject({ due, alias });
    expect(id.length).toBeLessThanOrEqual(60);
    expect(readOutboxScheduleId(refunds, id)).toBeUndefined();
    return id;
  });
  expect(ids.toSorted()).toEqual(ids);
});

test('an id with no due time fits any stream, and other text is no id', () => {
  expect(readOutboxScheduleId(orders, `o${SENDER}000000000001`)?.due).toBe(0);
  for (const id of ['', 'order', `${SENDER}000000000001`, `o${SENDER}{a}`])
    expect(readOutboxScheduleId(orders, id)).toBeUndefined();
});
