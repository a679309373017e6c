import { GROUP, type WorkerKind, type Job, STREAM } from './protocol.js';
import { KEYS, type Rig } from './rig.js';

type Load = (rig: Rig) => Promise<void>;

const RETRIES = 100_000;
const LETTERS = 100_000;
const KEPT = 100;
/** With retention, and a lease that brings a sweep every second, so that both are timed. */
const BUSY = { lease: '5s', retention: { [STREAM]: { maxLength: KEPT } } };

/** A job whose JSON takes this many bytes. */
export function jobOf(bytes: number, job: Job = {}): Job {
  return { ...job, padding: 'x'.repeat(bytes - JSON.stringify({ ...job, padding: '' }).length) };
}

export const LOADS: Record<string, Load> = {
  '1,000,000 of 100 B': backlog(1_000_000, 100),
  '2,000 of 1 MB': backlog(2_000, 1_000_000),
  '20,000 of 100 B, then suddenly 2,000 of 1 MB': smallThenLarge(2_000, 1_000_000, 'single'),
  '20,000 of 100 B, then suddenly 45 of 8 MB': smallThenLarge(45, 8_000_000, 'single'),
  'The same, for a batch handler at its defaults': smallThenLarge(45, 8_000_000, 'batch'),

  async '100,000 retries waiting'(rig: Rig): Promise<void> {
    await parkRetries(rig, RETRIES, 100);
    const end = Date.now() + 5_000;
    const sent = await sendUntil(rig, 'five seconds to pass', () => Date.now() > end);
    await rig.until('the new messages to run', () => rig.progress.succeeded >= sent);
  },

  '100,000 retries due at once': dueAtOnce(RETRIES, 100),
  '45 retries of 8 MB due at once': dueAtOnce(45, 8_000_000),

  async '100,000 dead letters redriven'(rig: Rig): Promise<void> {
    await rig.fill(LETTERS, jobOf(100, { outcome: 'dead-letter' }));
    rig.startWorker(BUSY);
    const letters = (): Promise<number> => rig.redis.xlen(KEYS.deadLetters);
    await rig.until('every message to fail', async () => (await letters()) === LETTERS);
    rig.redrive();
    const isRedriven = async (): Promise<boolean> =>
      (await rig.redis.exists(KEYS.deadLetters, KEYS.redriven(GROUP))) === 0;
    await finish(rig, LETTERS + (await sendUntil(rig, 'the redriven ones to run', isRedriven)));
  },
};

function backlog(count: number, bytes: number): Load {
  return async (rig) => {
    await rig.fill(count, jobOf(bytes));
    rig.startWorker(BUSY);
    await finish(rig, count);
  };
}

/** The worst case: the large ones lie right behind the small ones, at a read that was sized for those. */
function smallThenLarge(count: number, bytes: number, kind: WorkerKind): Load {
  return async (rig) => {
    await rig.fill(20_000, jobOf(100));
    await rig.fill(count, jobOf(bytes));
    rig.startWorker({ retention: BUSY.retention }, kind);
    await finish(rig, 20_000 + count);
  };
}

function dueAtOnce(count: number, bytes: number): Load {
  return async (rig) => {
    await parkRetries(rig, count, bytes);
    const retries = KEYS.retries(GROUP);
    await rig.redis.zunionstore(retries, 1, retries, 'WEIGHTS', 0);
    const isEmpty = async (): Promise<boolean> => (await rig.redis.exists(retries)) === 0;
    await finish(rig, count + (await sendUntil(rig, 'the retries to run', isEmpty)));
  };
}

async function parkRetries(rig: Rig, count: number, bytes: number): Promise<void> {
  await rig.fill(count, jobOf(bytes, { outcome: 'retry' }));
  rig.startWorker(BUSY);
  await rig.until(
    'every message to wait for its retry',
    async () => (await rig.redis.zcard(KEYS.retries(GROUP))) === count,
  );
}

/** Adds about 20 new messages a second, and resolves to their number. */
async function sendUntil(
  rig: Rig,
  what: string,
  condition: () => boolean | Promise<boolean>,
): Promise<number> {
  let sent = 0;
  await rig.until(what, async () => {
    await rig.redis.xadd(STREAM, '*', '_payload', JSON.stringify({ sentAt: Date.now() }));
    sent++;
    return condition();
  });
  return sent;
}

async function finish(rig: Rig, total: number): Promise<void> {
  await rig.until('every message to run', () => rig.progress.succeeded >= total);
  await rig.until('the acknowledgements', async () => (await rig.pending()) === 0);
  await rig.until('the stream to shrink', async () => (await rig.redis.xlen(STREAM)) <= KEPT);
  const repeats = rig.progress.succeeded - total;
  if (repeats > 0) throw new Error(`${repeats} messages ran twice.`);
}
