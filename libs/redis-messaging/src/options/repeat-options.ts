import { type Checked, checkObject, invalidOption } from './checks.js';
import { cronExpression, timeZone } from './cron.js';
import { type Duration, durationFrom } from './duration.js';
import {
  type CheckedHandlerOptions,
  HANDLER_CHECKS,
  type HandlerOptions,
} from './handler-options.js';
import type { Recurrence } from './recurrence.js';
import { type AddOptions, keyText, WRITE_CHECKS, type WriteOptions } from './write-options.js';

/** When a repeat ticks: by a `cron` expression, or `every` so often. */
export type RepeatTiming =
  | {
      /** Five fields, six with the second first, or a name such as `'@daily'`. */
      cron: string;
      /** Such as `'Europe/Berlin'`. Default: `'UTC'`. */
      timeZone?: string | undefined;
      every?: undefined;
    }
  | {
      /** The time between ticks, from 100 ms. The first comes that long after the start. */
      every: Duration;
      cron?: undefined;
      timeZone?: undefined;
    };

/** The options of `RedisStreams.repeat`. */
export type RepeatOptions = Omit<AddOptions, 'dedupeKey' | 'dedupeFor'> &
  RepeatTiming & {
    /** Names the repeat within its stream and event type, to replace or cancel it. */
    name: string | number;
  };

/** The options of `@Repeat`. */
export type RepeatHandlerOptions = Omit<
  HandlerOptions,
  'concurrency' | 'globalConcurrency' | 'ordered' | 'priorities' | 'fair' | 'perKey' | 'startFrom'
> &
  RepeatTiming;

const TIMING_CHECKS = { cron: cronExpression, timeZone, every: durationFrom(100) } as const;

function recurrenceOf(timing: Checked<typeof TIMING_CHECKS>, where: string): Recurrence {
  const { cron, every, timeZone: zone } = timing;
  if (cron !== undefined && every === undefined) return { cron, timeZone: zone ?? 'UTC' };
  if (every === undefined || cron !== undefined)
    throw invalidOption(`${where}: give either "cron" or "every".`);
  if (zone === undefined) return { every };
  throw invalidOption(
    `${where}: "every" is the same in any zone. Leave out "timeZone", or use "cron".`,
  );
}

function refusing(reason: string): (value: unknown, option: string) => never {
  return (_value, option) => {
    throw invalidOption(`${option} can't be set, since ${reason}. Leave it out.`);
  };
}

export function checkRepeatOptions(
  value: unknown,
  where: string = 'RedisStreams.repeat',
): { name: string; recurrence: Recurrence; options: WriteOptions } {
  const dedupe = refusing('"name" already keeps a repeat from being made twice');
  const {
    name,
    cron,
    every,
    timeZone: zone,
    ...options
  } = checkObject(
    { ...WRITE_CHECKS, ...TIMING_CHECKS, name: keyText, dedupeKey: dedupe, dedupeFor: dedupe },
    value ?? {},
    where,
  );
  if (name === undefined)
    throw invalidOption(`${where}: "name" is required, to replace or cancel the repeat by.`);
  return { name, recurrence: recurrenceOf({ cron, every, timeZone: zone }, where), options };
}

export function checkRepeatHandlerOptions(
  value: unknown,
  where: string,
): { recurrence: Recurrence; options: CheckedHandlerOptions } {
  const fixed = refusing("a repeat runs one tick at a time, in a group with the repeat's name");
  const {
    cron,
    every,
    timeZone: zone,
    ...options
  } = checkObject(
    {
      ...HANDLER_CHECKS,
      ...TIMING_CHECKS,
      group: fixed,
      concurrency: fixed,
      globalConcurrency: fixed,
      ordered: fixed,
      priorities: fixed,
      fair: fixed,
      perKey: fixed,
      startFrom: fixed,
    },
    value ?? {},
    where,
  );
  return {
    recurrence: recurrenceOf({ cron, every, timeZone: zone }, where),
    // A new tick waits for the one before, but a redriven or replayed tick needs the group's limit.
    options: { ...options, concurrency: 1, globalConcurrency: 1, ordered: false, startFrom: '0-0' },
  };
}
