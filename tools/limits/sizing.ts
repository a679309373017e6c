import { jobOf } from './loads.js';
import { GROUP, type Job } from './protocol.js';
import { KEYS, Rig } from './rig.js';

const COUNT = 50_000;

/** What Redis stores for each message in each state, in bytes. */
export async function measureSizes(): Promise<Record<string, number>> {
  const sizes: Record<string, number> = {};
  for (const bytes of [100, 1_000, 10_000]) {
    sizes[`An entry with ${bytes} B of JSON`] = await Rig.use(async (rig) => {
      const before = await rig.usedMemory();
      await rig.fill(COUNT, jobOf(bytes));
      return Math.round(((await rig.usedMemory()) - before) / COUNT);
    });
  }
  sizes['A waiting retry, beyond its entry'] = await costOf('retry', (rig) =>
    rig.redis.zcard(KEYS.retries(GROUP)),
  );
  sizes['A dead letter with 100 B of JSON, beyond its entry'] = await costOf('dead-letter', (rig) =>
    rig.redis.xlen(KEYS.deadLetters),
  );
  return sizes;
}

function costOf(outcome: Job['outcome'], count: (rig: Rig) => Promise<number>): Promise<number> {
  return Rig.use(async (rig) => {
    await rig.fill(COUNT, jobOf(100, { outcome }));
    const before = await rig.usedMemory();
    rig.startWorker();
    await rig.until('every message to fail', async () => (await count(rig)) === COUNT);
    await rig.stopWorker();
    return Math.round(((await rig.usedMemory()) - before) / COUNT);
  });
}
