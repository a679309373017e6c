import { type Recurrence, type Ticks, ticksOf } from '../options/recurrence.js';
import type { Argument } from '../redis/resp.js';
import type { RetryingClient } from '../redis/retrying-client.js';
import { TICK } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { copyStoresOf } from '../store/copies.js';
import { encodeEntry } from '../wire/entry.js';
import type { StreamKeys } from '../wire/keys.js';

/** `recurrence` is JSON, `after` is the time of the last tick or of the start, and `now` is Redis's. */
export type RepeatState = [id: string, recurrence: string, after: number, now: number];

export interface TickTarget {
  readonly redis: Pick<RetryingClient, 'run'>;
  readonly keys: StreamKeys;
  /** A `@Repeat`'s group. Its tick holds its due time, and waits until the one before has ended. */
  readonly group?: string;
  /** The ms that the testing module is about to move the clock by. Their ticks become one. */
  readonly leap: number;
}

export interface TickResult {
  /** By schedule id. A repeat whose ticks could not be worked out is missing. */
  readonly ticks: ReadonlyMap<string, Ticks>;
  readonly isHeldBack: boolean;
}

/** Makes the tick that is due, if there is one, for each of some repeats of a stream. */
export async function makeTicks(
  runtime: Runtime,
  { redis, keys, group, leap }: TickTarget,
  repeats: readonly RepeatState[],
): Promise<TickResult> {
  const ticks = new Map<string, Ticks>();
  const args: Argument[] = [];
  for (const [id, recurrence, after, now] of repeats) {
    try {
      const { due, next } = ticksOf(JSON.parse(recurrence) as Recurrence, after, now, leap);
      ticks.set(id, { due, next });
      if (due === undefined) continue;
      const fields = group ? encodeEntry({ payload: { dueAt: new Date(due) } }, {}, Infinity) : [];
      args.push(id, recurrence, due, fields.length, ...fields);
    } catch (error) {
      // This process may not know a zone that another one stored, which must hold up no other repeat.
      runtime.reportError(`working out a repeat of "${keys.stream}"`, error);
    }
  }
  if (args.length === 0) return { ticks, isHeldBack: false };
  const groupKeys = group ? copyStoresOf(keys, group).map(({ key }) => key) : [];
  const scriptKeys = [keys.stream, keys.scheduled, ...groupKeys];
  return { ticks, isHeldBack: (await redis.run(TICK, scriptKeys, [group ?? '', ...args])) === 0 };
}
