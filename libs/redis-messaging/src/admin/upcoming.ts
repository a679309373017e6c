import { Source } from '../contracts/source.js';
import { Recurrence, tickAfter } from '../options/recurrence.js';
import { LIST_SCHEDULED, READ_SCHEDULED } from '../redis/scripts.generated.js';
import { Runtime } from '../runtime.js';
import { rowOf } from '../schedules/promoter.js';
import { inspect } from '../store/inspect.js';
import { presentEntry, StreamEntry } from '../wire/entry.js';
import type { Fields } from '../wire/fields.js';
import { ownIdField, ownIdIn, repeatField, scheduleIndexKey, StreamKeys } from '../wire/keys.js';

/**
 * A message that has yet to enter its stream. Pass its `id` to `cancelSchedule` or `runRepeat`. If
 * the sender gave the message an id, `id` is that id.
 */
export interface UpcomingMessage<Payload = unknown> extends StreamEntry<Payload> {
  readonly kind: 'scheduled' | 'debounced' | 'repeat';
  /** When it is next due. A schedule has none while its sender is still storing it. */
  readonly dueAt: Date | undefined;
  /** A repeat's name, or a `debounceKey`. */
  readonly name?: string;
  /** When a repeat ticks. `every` is in ms. */
  readonly recurrence?: Recurrence;
}

/** A page of a stream's scheduled, debounced and repeating messages. */
export interface Upcoming<Payload = unknown> {
  readonly total: number;
  /** The soonest first. */
  readonly messages: UpcomingMessage<Payload>[];
}

export interface UpcomingPage {
  readonly offset?: number;
  readonly limit: number;
  readonly signal?: AbortSignal | undefined;
}

/** `timing` is a `StoredTiming`, as JSON. */
type ScheduledRow = [id: string, timing: string, fields: Fields];

/** The timing of a debounced message, a repeat, or a schedule with its own id. See lua/wire/schedules.lua. */
export interface StoredTiming {
  readonly name?: string;
  readonly due?: number;
  readonly recurrence?: string;
  readonly after?: number;
  /** How often `runRepeat` has run this repeat. */
  readonly extraRuns?: number;
}

/** It reads every schedule's time, and only the page's payloads. */
export async function listUpcoming(
  runtime: Runtime,
  source: Source,
  { offset = 0, limit, signal }: UpcomingPage,
): Promise<Upcoming> {
  let soonest: { id: string; due: number }[] = [];
  let cursor: string | null = '';
  let total = 0;
  do {
    signal?.throwIfAborted();
    const [next, rows]: [string | null, ScheduledRow[]] = await runtime.redis.run(
      LIST_SCHEDULED,
      [source.keys.scheduled],
      [cursor],
    );
    const times = await dueTimesOf(runtime, source.keys, rows);
    soonest = [
      ...soonest,
      ...rows.map(([id], index) => ({ id, due: times[index] ?? Number.MAX_SAFE_INTEGER })),
    ]
      .sort((a, b) => a.due - b.due || Number(a.id > b.id) - Number(a.id < b.id))
      .slice(0, offset + limit);
    [cursor, total] = [next, total + rows.length];
  } while (cursor !== null);
  const ids = new Set(soonest.slice(offset).map(({ id }) => id));
  return { total, messages: await readUpcoming(runtime, source, [...ids]) };
}

/** Reads the schedules with these ids, and leaves out any that no longer exist. */
export async function readUpcoming(
  runtime: Runtime,
  source: Source,
  ids: readonly string[],
): Promise<UpcomingMessage[]> {
  const rows = (await Promise.all(ids.map((id) => readScheduled(runtime, source.keys, id)))).filter(
    (row) => row !== null,
  );
  const times = await dueTimesOf(runtime, source.keys, rows);
  return rows.map(([id, stored, fields], index) => {
    const { name: field, recurrence } = JSON.parse(stored) as StoredTiming;
    const ownId = ownIdIn(field);
    const name = ownId === undefined && field;
    // A `@Repeat` stores no payload.
    const envelope =
      fields.length === 0 ? { payload: undefined } : inspect(runtime, source, fields);
    return {
      ...presentEntry(ownId ?? id, envelope),
      kind: recurrence ? 'repeat' : name ? 'debounced' : 'scheduled',
      dueAt: times[index] === undefined ? undefined : new Date(times[index]),
      ...(name && { name: name.slice(name.indexOf(':') + 1) }),
      ...(recurrence && { recurrence: JSON.parse(recurrence) as Recurrence }),
    };
  });
}

export function readScheduled(
  { redis }: Runtime,
  keys: StreamKeys,
  idOrName: string,
  isRepeat: boolean = false,
): Promise<ScheduledRow | null> {
  return redis.run(
    READ_SCHEDULED,
    [keys.scheduled],
    [idOrName, repeatField(idOrName), isRepeat ? '' : ownIdField(idOrName)],
  );
}

async function dueTimesOf(
  { redis, settings }: Runtime,
  keys: StreamKeys,
  rows: readonly ScheduledRow[],
): Promise<(number | undefined)[]> {
  if (rows.length === 0) return [];
  const index = scheduleIndexKey(settings.prefix);
  const indexed = await Promise.all(
    rows.map(([id]) => redis.call<string | null>(index, 'zscore', [index, rowOf(keys, id)])),
  );
  return rows.map(([, stored], place) => {
    const { due, recurrence, after } = JSON.parse(stored) as StoredTiming;
    if (recurrence) return tickAfter(JSON.parse(recurrence) as Recurrence, after!);
    return due ?? (indexed[place] ? Number(indexed[place]) : undefined);
  });
}
