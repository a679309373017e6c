import { setTimeout as sleep } from 'node:timers/promises';
import { streams } from '../contenders/ours.js';
import { ENTRIES } from '../entries.js';
import { orderOf } from '../order.js';
import { percentile } from '../report/statistics.js';
import { inParallel } from '../trial/in-parallel.js';
import { Ledger } from '../trial/ledger.js';
import { commandCount, cpuMicroseconds, usedBytes } from '../trial/server-info.js';
import type { Figures } from '../trial/trial.js';
import { rateSince, WORKS } from '../trial/works.js';
import { collectGarbage, liveHeap } from './heap.js';
import { timePages } from './pages.js';
import { longestScript, startSlowLog } from './slow-log.js';
import { tripped } from './tripped.js';
import type { WaitPass } from './wait-pass.js';
import { startWorkflow } from './workflow.js';

const CALLERS = 128;
const DRAINS = 3;
/** For the boot, or the last writes, to end. */
const SETTLE_MS = 500;

/** No signal is sent until every message waits, so each one is suspended and woken. */
async function signal({ redis, setup }: WaitPass): Promise<Figures> {
  const { count } = setup;
  const [charged, shipped] = [new Ledger(count), new Ledger(count)];
  const workflow = await startWorkflow(setup, async (order, ctx, wait) => {
    const recordIn = (ledger: Ledger): { id: number } => {
      ledger.record(order);
      return { id: order.id };
    };
    await ctx.step('charge', () => recordIn(charged));
    await wait();
    await ctx.step('ship', () => recordIn(shipped));
  });
  const bytesBefore = await usedBytes(redis);
  const cpuBefore = await cpuMicroseconds(redis);
  const commandsBefore = await commandCount(redis);
  const start = performance.now();
  await inParallel(count, CALLERS, (id) => workflow.add(id));
  await charged.complete;
  await workflow.untilSuspended(count);
  const redisBytes = ((await usedBytes(redis)) - bytesBefore) / count;
  await inParallel(count, CALLERS, (id) => workflow.signal(id));
  await shipped.complete;
  await workflow.untilSuspended(0);
  const rate = rateSince(start, count);
  const redisCpu = ((await cpuMicroseconds(redis)) - cpuBefore) / count;
  const commandsEach = ((await commandCount(redis)) - commandsBefore) / count;
  await workflow.close();
  return { rate, redisCpu, redisBytes, commandsEach };
}

/** The heap of a worker that has suspended `count` messages, which may be none, and the time for a page of them. */
async function heap({ setup }: WaitPass): Promise<Figures> {
  const { count } = setup;
  const started = new Ledger(count);
  const workflow = await startWorkflow(setup, (order, _ctx, wait) => {
    started.record(order);
    return wait();
  });
  await inParallel(count, CALLERS, (id) => workflow.add(id));
  if (count > 0) await started.complete;
  await workflow.untilSuspended(count);
  await sleep(SETTLE_MS);
  const figures: Figures = { heap: liveHeap() };
  if (count > 0) figures.p50 = await timePages(workflow.admin, setup.name);
  await workflow.close();
  return figures;
}

/** The trial of the `drain` row, on this pass's stream and group. */
async function usualDrain(
  { redis, setup: { host, port, name } }: WaitPass,
  isWarmUp: boolean,
): Promise<number> {
  const { trial } = ENTRIES.drain;
  const count = isWarmUp ? trial.warmUp : trial.count;
  const setup = { host, port, name, count, settings: trial.settings };
  const sender = await streams.sender(setup);
  await inParallel(count, CALLERS, (id) => sender.send(orderOf(id)));
  // In that row, the sender's garbage is another process's.
  collectGarbage();
  const { rate } = await WORKS.drain({
    trial,
    count,
    isWarmUp,
    redis,
    sender,
    receive: (handle) => streams.receiver(setup, handle),
  });
  await sender.close();
  return rate!;
}

async function suspended(pass: WaitPass): Promise<Figures> {
  await startSlowLog(pass.redis);
  const figures = await heap(pass);
  await usualDrain(pass, true);
  const rates: number[] = [];
  while (rates.length < DRAINS) rates.push(await usualDrain(pass, false));
  return {
    ...figures,
    rate: percentile(rates, 50),
    longestScript: await longestScript(pass.redis),
  };
}

export const WAIT_WORKS = { signal, heap, suspended, tripped };
