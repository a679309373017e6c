import { type Recurrence, tickAfter } from '../options/recurrence.js';
import { COUNT_DUE, LIST_DUE } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { REPEAT_STREAM_PREFIX, scheduleIndexKey, type StreamKeys } from '../wire/keys.js';
import { readScheduled } from './upcoming.js';

type DueReply = [count: number, time: number, repeats: [recurrence: string, lastTick: number][]];

/**
 * The schedule index is shared by all streams. If over 100,000 of its rows are due, the count is a
 * lower bound.
 */
const MAX_PAGES = 100;

/**
 * How many of a stream's schedules and ticks are due, but have not been added to the stream yet.
 */
export async function countDueSchedules(runtime: Runtime, keys: StreamKeys): Promise<number> {
  const { redis, settings, skew } = runtime;
  if (keys.list || !(await redis.call<number>(keys.scheduled, 'exists', [keys.scheduled])))
    return 0;
  if (isDeclaredRepeat(keys)) {
    const name = keys.name.slice(REPEAT_STREAM_PREFIX.length);
    const [id] = (await readScheduled(runtime, keys, name)) ?? [];
    return countDue(runtime, keys, id ? [id] : []);
  }
  let count = 0;
  for (let rank: number | null = 0, page = 0; rank !== null && page < MAX_PAGES; page++) {
    const [next, ids]: [number | null, string[]] = await redis.run(
      LIST_DUE,
      [scheduleIndexKey(settings.prefix)],
      [skew, keys.stream, rank],
    );
    count += await countDue(runtime, keys, ids);
    rank = next;
  }
  return count;
}

/** Whether the stream belongs to a `@Repeat`. Such a repeat has no row in the schedule index. */
export function isDeclaredRepeat({ name }: StreamKeys): boolean {
  return name.startsWith(REPEAT_STREAM_PREFIX);
}

async function countDue(
  { redis, skew }: Runtime,
  keys: StreamKeys,
  ids: readonly string[],
): Promise<number> {
  if (ids.length === 0) return 0;
  const [count, time, repeats] = await redis.run<DueReply>(
    COUNT_DUE,
    [keys.scheduled],
    [skew, ...ids],
  );
  const ticks = repeats.filter(
    ([recurrence, last]) => tickAfter(JSON.parse(recurrence) as Recurrence, last) <= time,
  );
  return count + ticks.length;
}
