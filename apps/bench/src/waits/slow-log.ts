import type { Redis } from 'ioredis';

const THRESHOLD_MS = 2;
/** More than can be logged within a trial's time limit. */
const MAX_ENTRIES = 1_000_000;

type SlowCommand = [id: number, at: number, microseconds: number, words: string[]];

export async function startSlowLog(redis: Redis): Promise<void> {
  await redis.config('SET', 'slowlog-log-slower-than', THRESHOLD_MS * 1000);
  await redis.config('SET', 'slowlog-max-len', MAX_ENTRIES);
}

/** In ms by the wall clock, and no less than the log's threshold. Read once, so it slows no drain. */
export async function longestScript(redis: Redis): Promise<number> {
  const log = (await redis.slowlog('GET', MAX_ENTRIES)) as SlowCommand[];
  return log
    .filter(([, , , [command]]) => /^eval/i.test(command!))
    .reduce((longest, [, , microseconds]) => Math.max(longest, microseconds / 1000), THRESHOLD_MS);
}
