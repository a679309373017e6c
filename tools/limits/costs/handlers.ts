import { setTimeout as sleep } from 'node:timers/promises';
import { Deferred } from '../../../libs/redis-messaging/src/async/deferred.js';
import { type Figure, MIB } from '../figure.js';
import { coreShare, spentOn } from '../meter.js';
import { GROUP, STREAM } from '../protocol.js';
import { HEAP_MIB, Rig } from '../rig.js';
import { type Cost, growth, times } from './cost.js';

export const HANDLER_COSTS: Record<string, Cost> = {
  '10,000 idle handlers': () =>
    Rig.use(async (rig) => {
      const { streams, admin } = await rig.connect();
      let handled = new Deferred();
      await times(10_000, (index) =>
        streams.consume(`tenant-${index}`, { group: GROUP, retries: 0 }, (payload) => {
          handled.resolve();
          if (payload === 'declined') throw new Error('The card was declined.');
        }),
      );
      await streams.add('tenant-1', 'declined');
      await streams.add('tenant-2', 'paid');
      await sleep(15_000);
      // Long enough for every handler to take and to sweep.
      const value = await coreShare(rig.redis, 240_000);

      const delayOf = async (name: string, cause: () => Promise<unknown>): Promise<Figure> => {
        handled = new Deferred();
        const start = performance.now();
        await Promise.all([cause(), handled.promise]);
        return { name, value: performance.now() - start, limit: 1000, unit: 'ms' };
      };
      return [
        { name: "Redis's core", value, limit: 10, unit: '%' },
        await delayOf('a new message starts in', () => streams.add('tenant-0', 'paid')),
        await delayOf('a redriven one in', () => admin.redrive('tenant-1')),
        await delayOf('a replayed one in', () =>
          admin.seek('tenant-2', { group: GROUP, to: 'beginning', confirm: true }),
        ),
      ];
    }),

  '50 idle consumers with globalConcurrency': () =>
    growth('scripts for each message', [2, 50], 5, async (rig, consumers) => {
      let handled = new Deferred();
      await times(consumers, async () => {
        const { streams } = await rig.connect();
        const options = { group: GROUP, globalConcurrency: 5 };
        await streams.consume(STREAM, options, () => handled.resolve());
      });
      const { streams } = await rig.connect();
      const { scripts } = await spentOn(rig.redis, async () => {
        for (let sent = 0; sent < 300; sent++) {
          handled = new Deferred();
          await Promise.all([streams.add(STREAM, sent), handled.promise, sleep(5)]);
        }
      });
      return scripts;
    }),

  '1,000 calls of ctx.child side by side': () =>
    growth('CPU of Node and Redis', [100, 1000], 13, async (rig, count) => {
      const { streams } = await rig.connect();
      await streams.consume('children', { group: GROUP }, (value) => value);
      await streams.consume(STREAM, { group: GROUP }, async (_, ctx) => {
        const start = (index: number): Promise<unknown> =>
          ctx.child(`child ${index}`, 'children', index, { group: GROUP });
        await Promise.all(Array.from({ length: count }, (_none, index) => start(index)));
      });
      const runParents = async (): Promise<void> => {
        for (let parents = 0; parents < 5; parents++)
          await (await streams.submit(STREAM, {}, { group: GROUP })).result({ timeout: '3m' });
      };
      await runParents();
      const before = process.cpuUsage();
      const { cpuMs } = await spentOn(rig.redis, runParents);
      const { user, system } = process.cpuUsage(before);
      return cpuMs + (user + system) / 1000;
    }),

  '10,000 children of 50 KB': () =>
    Rig.use(async (rig) => {
      await rig.fill(1, {});
      rig.startWorker({}, 'parent');
      await rig.until('the parent to end', () => rig.progress.succeeded > 0);
      const value = rig.progress.peakHeap / MIB;
      return [{ name: 'peak heap', value, limit: HEAP_MIB, unit: 'MiB' }];
    }),
};
