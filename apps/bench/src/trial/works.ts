import { setTimeout as sleep } from 'node:timers/promises';
import { type Order, orderOf } from '../order.js';
import { checkReceipt, CHILDREN } from '../receipt.js';
import { percentile } from '../report/statistics.js';
import { inParallel } from './in-parallel.js';
import { Ledger } from './ledger.js';
import { limited } from './limited.js';
import type { Pass } from './pass.js';
import { cpuMicroseconds } from './server-info.js';
import type { Figures } from './trial.js';

const MEMORY_SAMPLE_MS = 10;
/** Long enough for every contender to acknowledge and block on its next read. */
const QUIET_MS = 2;

export const rateSince = (start: number, count: number): number =>
  (count * 1000) / (performance.now() - start);

/**
 * The clock runs from the first handler call, which leaves the boot out, to the last acknowledgement.
 * With `fromBoot`, it starts at the end of the boot if that comes first.
 */
async function drain({ trial, count, redis, sender, receive }: Pass): Promise<Figures> {
  const ledger = new Ledger(count, trial.settings.ordered);
  let peak = 0;
  const sample = (): void => void (peak = Math.max(peak, process.memoryUsage.rss()));
  const sampler = setInterval(sample, MEMORY_SAMPLE_MS);
  const cpuBefore = await cpuMicroseconds(redis);
  let start = 0;
  const receiver = await receive(async (order: Order) => {
    start ||= performance.now();
    if (trial.handlerMs) await sleep(trial.handlerMs);
    ledger.record(order);
  });
  if (trial.fromBoot) start ||= performance.now();
  await ledger.complete;
  while ((await sender.unacknowledged()) > 0);
  const rate = rateSince(start, count);
  const redisCpu = ((await cpuMicroseconds(redis)) - cpuBefore) / count;
  sample();
  clearInterval(sampler);
  await receiver.close();
  return { rate, redisCpu, peakMemory: peak / 1e6 };
}

async function send(
  { trial, count, redis, sender }: Pass,
  arrival?: Promise<void>,
): Promise<Figures> {
  const cpuBefore = await cpuMicroseconds(redis);
  const start = performance.now();
  await inParallel(count, trial.callers ?? 1, (id) => sender.send(orderOf(id)));
  await arrival;
  const rate = rateSince(start, count);
  return { rate, redisCpu: ((await cpuMicroseconds(redis)) - cpuBefore) / count };
}

async function add(pass: Pass): Promise<Figures> {
  const figures = await send(pass);
  // Off the clock, this shows that every message is there.
  await drain(pass);
  return figures;
}

async function publish(pass: Pass): Promise<Figures> {
  const ledger = new Ledger(pass.count);
  const receiver = await pass.receive(async (order) => ledger.record(order));
  const figures = await send(pass, ledger.complete);
  await receiver.close();
  return figures;
}

/** Each call is `size` messages for the handler, and the clock stops at the last call's reply. */
async function call(
  { trial, count, redis, sender, receive }: Pass,
  size: number,
): Promise<Figures> {
  const ledger = new Ledger(count);
  const receiver = await receive(async (order) => ledger.record(order));
  const cpuBefore = await cpuMicroseconds(redis);
  const start = performance.now();
  await inParallel(count / size, trial.callers ?? 1, async (id) => {
    const order = orderOf(id);
    checkReceipt(await sender.send(order), order);
  });
  await ledger.complete;
  const rate = rateSince(start, count);
  const redisCpu = ((await cpuMicroseconds(redis)) - cpuBefore) / count;
  await receiver.close();
  return { rate, redisCpu };
}

const request = (pass: Pass): Promise<Figures> => call(pass, 1);
const children = (pass: Pass): Promise<Figures> => call(pass, CHILDREN);

async function latency({ count, isWarmUp, sender, receive }: Pass): Promise<Figures> {
  const ledger = new Ledger(count);
  let arrive: (at: number) => void;
  const receiver = await receive(async (order: Order) => {
    arrive(performance.now());
    ledger.record(order);
  });
  const delays: number[] = [];
  for (let id = 0; id < count; id++) {
    if (!isWarmUp) await sleep(QUIET_MS);
    const order = orderOf(id);
    const arrival = new Promise<number>((resolve) => void (arrive = resolve));
    const start = performance.now();
    await sender.send(order);
    delays.push(((await arrival) - start) * 1000);
  }
  await ledger.complete;
  await receiver.close();
  return { p50: percentile(delays, 50), p99: percentile(delays, 99) };
}

/** Counts what the app sends. The commands inside a script are not sent. */
async function idle({ count: seconds, redis, sender, receive }: Pass): Promise<Figures> {
  // The sender is an app of its own, with no handler.
  await sender.close();
  const receiver = await receive(() => Promise.resolve());
  // The first read and sweep belong to the boot.
  await sleep(500);
  const monitor = await redis.monitor();
  let commands = 0;
  monitor.on('monitor', (_time: string, _args: string[], source: string) => {
    if (source !== 'lua') commands++;
  });
  await sleep(seconds * 1000);
  monitor.disconnect();
  const figures = { commands: commands / seconds };
  await receiver.close();
  return figures;
}

export const WORKS = { drain, add, publish, request, children, latency, idle, limited };
