import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { type Order, orderOf } from '../order.js';
import { Ledger } from './ledger.js';
import type { Pass } from './pass.js';
import { cpuMicroseconds } from './server-info.js';
import { type Figures, MEASURED } from './trial.js';

const PROBES = 20;
/** No divisor of the limit's second, so that the probes fall on every part of it. */
const PROBE_GAP_MS = 230;
const POLL_MS = 50;

async function untilAllRead(redis: Redis, stream: string): Promise<void> {
  const [last] = await redis.xrevrange(stream, '+', '-', 'COUNT', 1);
  for (;;) {
    const [group = []] = (await redis.xinfo('GROUPS', stream)) as unknown[][];
    if (group[group.indexOf('last-delivered-id') + 1] === last![0]) return;
    await sleep(POLL_MS);
  }
}

/** One key's backlog waits behind its rate limit, while single messages of other keys are timed. */
export async function limited({ trial, count, redis, sender, receive }: Pass): Promise<Figures> {
  const probes = new Ledger(PROBES);
  let arrive: (at: number) => void;
  let backlogStarts = 0;
  const receiver = await receive(async (order: Order) => {
    if (order.id < count) {
      backlogStarts++;
      return;
    }
    arrive(performance.now());
    probes.record({ ...order, id: order.id - count });
  });
  await untilAllRead(redis, MEASURED);

  const cpuBefore = await cpuMicroseconds(redis);
  const start = performance.now();
  backlogStarts = 0;
  let slowestStart = 0;
  for (let probe = 0; probe < PROBES; probe++) {
    await sleep(PROBE_GAP_MS);
    const arrival = new Promise<number>((resolve) => void (arrive = resolve));
    const added = performance.now();
    await sender.send(orderOf(count + probe));
    slowestStart = Math.max(slowestStart, (await arrival) - added);
  }
  await probes.complete;
  const cpuSeconds = ((await cpuMicroseconds(redis)) - cpuBefore) / 1e6;
  const seconds = (performance.now() - start) / 1000;
  checkPace(backlogStarts, seconds, trial.settings.keyRate!);
  await receiver.close();
  return { slowestStart, redisLoad: (100 * cpuSeconds) / seconds };
}

/** The figures mean nothing if the key stood still, or had no limit. */
function checkPace(starts: number, seconds: number, perSecond: number): void {
  if (starts > 0 && starts <= perSecond * (Math.ceil(seconds) + 1)) return;
  throw new Error(
    `A key limited to ${perSecond} a second had ${starts} starts in ${seconds.toFixed(1)} s.`,
  );
}
