import { Cron } from 'croner';
import { BoundedCache } from '../async/bounded-cache.js';

/** When a repeat ticks, checked. It is stored as JSON, and equal text means an unchanged repeat. */
export type Recurrence =
  { readonly every: number } | { readonly cron: string; readonly timeZone: string };

export interface Ticks {
  /** The latest tick that has come, which stands for any before it too. */
  readonly due: number | undefined;
  readonly next: number;
}

const crons = new BoundedCache<Cron>();

/** The first tick after `time`. An interval counts from `time`. */
export function tickAfter(recurrence: Recurrence, time: number): number {
  return stepOf(recurrence)(time);
}

/**
 * Where a repeat stands at `now`, if its last tick, or else its start, was at `after`. If the clock is
 * about to move on by `leap` ms, as in a test, the ticks on the way are left to the last of them.
 */
export function ticksOf(
  recurrence: Recurrence,
  after: number,
  now: number,
  leap: number = 0,
): Ticks {
  const last = leap > 0 ? ticksOf(recurrence, after, now + leap).due : undefined;
  if (last !== undefined && last > now) return { due: undefined, next: last };

  const step = stepOf(recurrence);
  let due: number | undefined;
  let next = step(after);
  for (let walked = 0; next <= now; walked++) {
    due = walked === 1 ? skipAhead(recurrence, next, now) : next;
    next = step(due);
  }
  return { due, next };
}

/** A tick from `tick` to `now` that is the last or close to it, however many lie between. */
function skipAhead(recurrence: Recurrence, tick: number, now: number): number {
  if ('every' in recurrence) return now - ((now - tick) % recurrence.every);
  const step = stepOf(recurrence);
  let [found, limit] = [tick, now];
  while (limit - found > 1000) {
    const middle = Math.floor((found + limit) / 2);
    const candidate = step(middle);
    if (candidate <= now) found = candidate;
    else limit = middle;
  }
  return found;
}

function stepOf(recurrence: Recurrence): (time: number) => number {
  if ('every' in recurrence) return (time) => time + recurrence.every;
  const cron = crons.get(
    `${recurrence.cron} ${recurrence.timeZone}`,
    () => new Cron(recurrence.cron, { timezone: recurrence.timeZone }),
  );
  return (time) => {
    const next = cron.nextRun(new Date(time))?.getTime();
    if (next !== undefined && next > time) return next;
    throw new Error(`'${recurrence.cron}' has no time after ${new Date(time).toISOString()}.`);
  };
}
