import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { startPostgres } from '../../../tools/postgres/index.js';
import { startRedis } from '../../../tools/redis/index.js';
import { CONTENDERS } from './contenders/index.js';
import { DelayProxy } from './delay-proxy.js';
import { orderOf } from './order.js';
import { percentile } from './report/statistics.js';
import { inParallel } from './trial/in-parallel.js';
import { usedBytes } from './trial/server-info.js';
import { type Assignment, type Figures, MEASURED, type Trial, WARM_UP } from './trial/trial.js';

const TIME_LIMIT_MS = 120_000;
const FILLERS = 512;
const PINGS = 50;

type Address = Pick<Assignment, 'host' | 'port'>;

/** Runs `use` on a fresh server, which is gone afterwards, even if the process exits first. */
export async function withRedis<T>(
  aof: boolean,
  use: (redis: Redis, address: Address) => Promise<T>,
): Promise<T> {
  const dir = mkdtempSync(join(tmpdir(), 'bench-'));
  const removeDir = (): void => rmSync(dir, { recursive: true, force: true });
  process.once('exit', removeDir);
  // A rewrite of the backlog's log would fork in the middle of some drains and not others.
  const server = await startRedis({ dir, aof, args: ['--auto-aof-rewrite-percentage', '0'] });
  const address = { host: server.host, port: server.port };
  const redis = new Redis(address);
  try {
    return await use(redis, address);
  } finally {
    redis.disconnect();
    await server.kill();
    removeDir();
    process.off('exit', removeDir);
  }
}

export function runTrial(trial: Trial, profile?: string): Promise<Figures> {
  return withRedis(trial.aof ?? false, async (redis, address) => {
    const measure = async (): Promise<Figures> => {
      const hasBacklog =
        trial.work === 'drain' || trial.work === 'limited' || trial.backlog !== undefined;
      const backlog = hasBacklog ? await fillBacklogs(trial, redis, address) : {};
      const assignment = { trial, ...address, receiverPort: address.port, profile };
      if (trial.postgres) return withPostgres(assignment);
      if (trial.waits) return inProcess(assignment, 'waits/main.js');
      const run = trial.delayMs ? throughProxy(assignment, trial.delayMs) : inProcess(assignment);
      return { ...backlog, ...(await run) };
    };
    if (!trial.replica) return measure();
    return withRedis(false, async (replica) => {
      await redis.config('SET', 'repl-diskless-sync-delay', 0);
      await replica.replicaof(address.host, address.port);
      await redis.set('synced', 1);
      await redis.wait(1, TIME_LIMIT_MS);
      return measure();
    });
  });
}

/** Done here, so that the sender's memory doesn't count towards the receiver's peak. */
async function fillBacklogs(trial: Trial, redis: Redis, address: Address): Promise<Figures> {
  const contender = await CONTENDERS[trial.contender]();
  const settings = { ...trial.settings, autoPipelining: true };
  const fill = async (name: string, count: number): Promise<void> => {
    const sender = await contender.sender({ ...address, name, count, settings });
    await inParallel(count, FILLERS, (id) => sender.send(orderOf(id)));
    await sender.close();
  };
  await fill(WARM_UP, trial.warmUp);
  const before = await usedBytes(redis);
  const { backlog = trial.count } = trial;
  await fill(MEASURED, backlog);
  return { redisBytes: ((await usedBytes(redis)) - before) / backlog };
}

async function withPostgres(assignment: Assignment): Promise<Figures> {
  const server = await startPostgres({ settings: { fsync: 'on' } });
  try {
    return await inProcess({ ...assignment, postgresUrl: server.url }, 'outbox/main.js');
  } finally {
    await server.stop();
  }
}

async function throughProxy(assignment: Assignment, delayMs: number): Promise<Figures> {
  const { host, port } = assignment;
  const proxy = new DelayProxy(host, port, delayMs);
  const receiverPort = await proxy.listen();
  try {
    const roundTrip = await medianPing({ host, port: receiverPort });
    const figures = await inProcess({ ...assignment, receiverPort });
    return { ...figures, roundTrip, proxyDelay: proxy.meanDelay };
  } finally {
    proxy.close();
  }
}

async function medianPing(address: Address): Promise<number> {
  const redis = new Redis(address);
  const times: number[] = [];
  while (times.length < PINGS) {
    const start = performance.now();
    await redis.ping();
    times.push(performance.now() - start);
  }
  redis.disconnect();
  return percentile(times, 50);
}

async function inProcess(assignment: Assignment, main: string = 'trial/main.js'): Promise<Figures> {
  const { timeLimitMs = TIME_LIMIT_MS } = assignment.trial;
  const child = fork(new URL(main, import.meta.url), [JSON.stringify(assignment)], {
    timeout: timeLimitMs,
    killSignal: 'SIGKILL',
  });
  const kill = (): void => void child.kill('SIGKILL');
  process.once('exit', kill);
  let figures: Figures | undefined;
  child.on('message', (message: Figures) => void (figures = message));
  await once(child, 'close');
  process.off('exit', kill);
  if (figures) return figures;
  const fault = child.killed ? `still lacked messages after ${timeLimitMs / 1000} s` : 'failed';
  throw new Error(`This trial ${fault}: ${JSON.stringify(assignment.trial)}`);
}
