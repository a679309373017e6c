import { setTimeout as sleep } from 'node:timers/promises';
import type { Job } from '../../../libs/redis-messaging/src/index.js';
import { Deferred } from '../../../libs/redis-messaging/src/async/deferred.js';
import { type Figure, MIB } from '../figure.js';
import { coreShare, spentOn } from '../meter.js';
import { GROUP, STREAM } from '../protocol.js';
import { HEAP_MIB, Rig } from '../rig.js';
import { type Cost, growth, times } from './cost.js';

const REQUESTS = 2000;

export const CALLER_COSTS: Record<string, Cost> = {
  'Callers wait for 100,000 jobs': () =>
    Rig.use(async (rig) => {
      const { streams } = await rig.connect();
      await (await streams.consume(STREAM, { group: GROUP }, () => {})).stop();
      await times(100_000, async (id) =>
        follow(await streams.submit(STREAM, id, { group: GROUP })),
      );
      const value = await coreShare(rig.redis, 10_000);
      return [{ name: "Redis's core", value, limit: 2, unit: '%' }];
    }),

  'A request, while the process waits on 2,000 other streams': () =>
    growth('bytes sent', [0, 2000], 1.25, async (rig, others) => {
      const { streams } = await rig.connect();
      for (let index = 0; index < others; index++) {
        await rig.redis.xgroup('CREATE', `other-${index}`, GROUP, '0', 'MKSTREAM');
        await follow(await streams.submit(`other-${index}`, index, { group: GROUP }));
      }
      await streams.consume(STREAM, { group: GROUP }, (value) => value);
      const ask = async (): Promise<void> => {
        for (let sent = 0; sent < REQUESTS; sent++)
          await streams.request(STREAM, sent, { group: GROUP });
      };
      await ask();
      return (await spentOn(rig.redis, ask)).bytesIn;
    }),

  'A caller is held up during 400 progress values of 1 MB': () =>
    Rig.use(async (rig) => {
      const { job, report } = await jobWithProgress(rig, 400);
      rig.startWorker({}, 'caller', job.id);
      await rig.until('the caller to listen', () => rig.progress.succeeded > 0);
      rig.signalWorker('SIGSTOP');
      const kept = await report();
      rig.signalWorker('SIGCONT');
      await rig.until('the caller to see the end', () => rig.progress.succeeded > 1);
      const value = rig.progress.peakHeap / MIB;
      return [kept, { name: "the caller's peak heap", value, limit: HEAP_MIB, unit: 'MiB' }];
    }),

  'Twenty callers have gone, and their job reports progress': () =>
    Rig.use(async (rig) => {
      const { job, report } = await jobWithProgress(rig, 6);
      await times(20, async () => {
        const { streams, close } = await rig.connect();
        await follow(streams.job(STREAM, job.id));
        await close();
      });
      return [{ ...(await report()), limit: 3 }];
    }),
};

/** Subscribes for good, and resolves at the first status. */
function follow(job: Job): Promise<unknown> {
  return new Promise((next, error) => job.status$.subscribe({ next, error }));
}

/** A running job. `report` lets it report values of 1 MB and end, and gives what Redis then has more. */
async function jobWithProgress(
  rig: Rig,
  count: number,
): Promise<{ job: Job; report: () => Promise<Figure> }> {
  const { streams } = await rig.connect();
  const start = new Deferred();
  await streams.consume(STREAM, { group: GROUP, timeout: '5m' }, async (_, ctx) => {
    await start.promise;
    for (let done = 0; done < count; done++) await ctx.progress(`${done}`.padEnd(1_000_000));
  });
  const job = await streams.submit(STREAM, {}, { group: GROUP });
  const report = async (): Promise<Figure> => {
    const before = await rig.usedMemory();
    start.resolve();
    while ((await job.status())?.state !== 'done') await sleep(200);
    const value = ((await rig.usedMemory()) - before) / MIB;
    return { name: 'more in Redis', value, limit: 16, unit: 'MiB' };
  };
  return { job, report };
}
