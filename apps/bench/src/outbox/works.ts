import { setTimeout as sleep } from 'node:timers/promises';
import { orderOf } from '../order.js';
import { percentile } from '../report/statistics.js';
import type { Figures } from '../trial/trial.js';
import { commit, type Servers, type Side } from './side.js';

interface Pass {
  servers: Servers;
  side: Side;
  name: string;
  count: number;
}

const POLL_MS = 10;
/** How long each transaction stays open after its add, in turn. */
const OPEN_MS = [0, 0, 0, 0, 0, 0, 5, 5, 20, 150];

/** The clock runs from the end of the boot until the table is empty. */
async function relay({ servers, side, name, count }: Pass): Promise<Figures> {
  const { pool, redis } = servers;
  const table = `"${name}".outbox`;
  const writer = await side.writer(servers, name);
  await commit(pool, (tx) => writer.add(tx, orderOf(0)));
  await writer.close();
  await pool.query(`
    INSERT INTO ${table} (${side.COLUMNS}, body)
    SELECT ${side.COLUMNS}, replace(body, 'user-0', 'user-' || n) FROM ${table}, generate_series(2, ${count}) n`);
  await pool.query(`VACUUM ANALYZE ${table}`);
  await pool.query('CHECKPOINT');

  const running = await side.relay(servers, name);
  const start = performance.now();
  let peak = 0;
  while ((await redis.xlen(name)) < count) {
    peak = Math.max(peak, process.memoryUsage.rss());
    await sleep(POLL_MS);
  }
  while ((await pool.query(`SELECT FROM ${table} WHERE id = ${count}`)).rowCount);
  const rate = (count * 1000) / (performance.now() - start);
  await running.close();
  if ((await redis.xlen(name)) !== count) throw new Error('A row made two entries.');
  return { rate, peakMemory: peak / 1e6 };
}

/** Transactions of one row each, one after another. */
async function insert({ servers, side, name, count }: Pass): Promise<Figures> {
  const writer = await side.writer(servers, name);
  const start = performance.now();
  for (let id = 0; id < count; id++)
    await commit(servers.pool, (tx) => writer.add(tx, orderOf(id)));
  const rate = (count * 1000) / (performance.now() - start);
  await writer.close();
  return { rate };
}

/** From the sending of `COMMIT` to the handler's call. */
async function delay({ servers, name, count }: Pass): Promise<Figures> {
  let arrive: (at: number) => void;
  const { wholeApp } = await import('./ours.js');
  const app = await wholeApp(servers, name, () => arrive(performance.now()));
  const delays: number[] = [];
  for (let id = 0; id < count; id++) {
    await sleep(POLL_MS);
    const arrival = new Promise<number>((resolve) => void (arrive = resolve));
    let start = 0;
    await commit(servers.pool, async (tx) => {
      await app.add(tx, orderOf(id));
      const open = OPEN_MS[id % OPEN_MS.length]!;
      if (open > 0) await sleep(open);
      start = performance.now();
    });
    delays.push(((await arrival) - start) * 1000);
  }
  await app.close();
  return { p50: percentile(delays, 50), p99: percentile(delays, 99) };
}

async function poll({ servers, name, count: seconds }: Pass): Promise<Figures> {
  const { wholeApp } = await import('./ours.js');
  const app = await wholeApp(servers, name, () => undefined);
  // The first queries belong to the boot.
  await sleep(500);
  let queries = 0;
  servers.pool.on('acquire', () => queries++);
  await sleep(seconds * 1000);
  const figures = { queries: queries / seconds };
  await app.close();
  return figures;
}

export const OUTBOX_WORKS = { relay, insert, delay, poll };

export type OutboxWork = keyof typeof OUTBOX_WORKS;
