import { randomBytes } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { sleep } from '../async/timers.js';
import { RedisMessagingError } from '../errors.js';
import { SET_LOOKUP } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { outboxLookupsKey, type StreamKeys } from '../wire/keys.js';

/** How often a process with the Postgres module checks for lookups, while there are none. */
export const LOOKUP_PERIOD_MS = 1000;
/** How often both sides check while there are some. */
export const BUSY_LOOKUP_PERIOD_MS = 10;

/**
 * The ids of the committed schedules that wait in the outbox with this alias. A process with no
 * Postgres module asks one that has it, but only if an outbox sends schedules with aliases to this stream.
 */
export async function schedulesInOutbox(
  { outbox, redis, settings }: Runtime,
  keys: StreamKeys,
  alias: string,
): Promise<string[]> {
  if (outbox) return outbox.schedulesWith(alias);
  const token = await redis.call<string | null>(keys.outboxToken, 'get', [keys.outboxToken]);
  if (!token) return [];

  const lookups = outboxLookupsKey(settings.prefix, String(token));
  const name = `${alias}:${randomBytes(9).toString('base64url')}`;
  await redis.run(SET_LOOKUP, [lookups], [name, '']);
  const deadline = performance.now() + settings.sendTimeout + 2 * LOOKUP_PERIOD_MS;
  let answer: string | null;
  do {
    await sleep(BUSY_LOOKUP_PERIOD_MS);
    answer = await redis.call<string | null>(lookups, 'hget', [lookups, name]);
  } while (!answer && performance.now() < deadline);
  await redis.call(lookups, 'hdel', [lookups, name]);
  if (answer) return JSON.parse(answer) as string[];
  throw new RedisMessagingError(
    'REDIS_UNAVAILABLE',
    `The message was not cancelled. It, or a repeat of it, may be in the outbox, and no process with the Postgres module has answered. Try again once such a process and Postgres are up. If the outbox is no longer in use, delete the key "${keys.outboxToken}".`,
  );
}
