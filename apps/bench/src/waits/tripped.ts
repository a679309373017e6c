import { setTimeout as sleep } from 'node:timers/promises';
import { type GroupDetails, RedisMessagingAdmin, RedisStreams } from 'nestjs-redis-messaging';
import { boot } from '../contenders/boot.js';
import { GROUP } from '../contenders/contender.js';
import { orderOf } from '../order.js';
import { inParallel } from '../trial/in-parallel.js';
import { cpuMicroseconds } from '../trial/server-info.js';
import type { Figures } from '../trial/trial.js';
import type { WaitPass } from './wait-pass.js';

const CALLERS = 128;
const POLL_MS = 100;
const MEASURED_MS = 10_000;
/** Far more often than by default, so that the measured time has some trials. */
const BREAKER = { openFor: '1s' } as const;

/** Redis's load while a breaker is open. Half of the messages are due for a retry, and half are unread. */
export async function tripped({ redis, setup }: WaitPass): Promise<Figures> {
  const { name, count } = setup;
  const app = await boot(setup);
  // It would log the breaker's opening as an error.
  app.useLogger(false);
  const [streams, admin] = [app.get(RedisStreams), app.get(RedisMessagingAdmin)];
  const addHalf = (): Promise<void> =>
    inParallel(count / 2, CALLERS, (id) => streams.add(name, orderOf(id)));
  const untilGroup = async (test: (group: GroupDetails) => boolean): Promise<void> => {
    while (!test((await admin.describe(name)).groups[0]!)) await sleep(POLL_MS);
  };
  let calls = 0;
  const fail = (): never => {
    calls++;
    throw new Error('The provider is down.');
  };

  const options = { group: GROUP, concurrency: CALLERS, backoff: '1h' } as const;
  const before = await streams.consume(name, options, fail);
  await addHalf();
  await untilGroup(({ retrying }) => retrying === count / 2);
  await before.stop();
  await admin.retryNow(name, { group: GROUP, all: true, confirm: true });
  await addHalf();
  await streams.consume(name, { ...options, breaker: BREAKER }, fail);
  await untilGroup(({ state, retrying }) => state === 'tripped' && retrying < count / 50);

  const [cpuBefore, start] = [await cpuMicroseconds(redis), performance.now()];
  calls = 0;
  await sleep(MEASURED_MS);
  const cpuMs = ((await cpuMicroseconds(redis)) - cpuBefore) / 1000;
  const redisLoad = (100 * cpuMs) / (performance.now() - start);
  await app.close();
  if (calls === 0 || calls > MEASURED_MS / 1000 + 1)
    throw new Error(`An open breaker let ${calls} runs start in ${MEASURED_MS} ms.`);
  return { redisLoad };
}
