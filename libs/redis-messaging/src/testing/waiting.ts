import type { Source } from '../contracts/source.js';
import { type Recurrence, tickAfter } from '../options/recurrence.js';
import type { Runtime } from '../runtime.js';
import { describeStream } from '../store/stream-counts.js';
import { asRead, inspectEntry, type StreamEntry } from '../wire/entry.js';
import { Journal } from '../wire/journal.js';
import { scheduleIndexKey } from '../wire/keys.js';
import { backoffOf, isBackoff } from '../wire/step-record.js';
import type { Inspector } from './inspector.js';

/** A message that waits for its time, or in a handler. */
export interface WaitingMessage<Payload = unknown> extends StreamEntry<Payload> {
  /** A scheduled message has yet to enter the stream, and its `id` is the one for `cancel`. A repeat's `id` is its name. */
  readonly kind: 'scheduled' | 'repeat' | 'suspended';
  /** On the clock that `advance` moves. A parent that waits only for children has none. */
  readonly dueAt: Date | undefined;
  /** For a suspended message: its group, and the names of its open waits. A step's backoff has the step's name. */
  readonly group?: string;
  readonly waits?: string[];
}

/** Keys: scheduled entries, the schedule index, stream. Result: a `ScheduledRow` for each. */
const LIST_SCHEDULED = `
local rows = {}
for _, id in ipairs(redis.call('HKEYS', KEYS[1])) do
  if not string.find(id, ':', 1, true) then
    local fields, _, timing = cmsgpack.unpack(redis.call('HGET', KEYS[1], id))
    local time = timing and (timing.after or timing.due) or redis.call('ZSCORE', KEYS[2], id .. ' ' .. KEYS[3])
    rows[#rows + 1] = { id, time or 'inf', fields, timing and timing.recurrence, timing and timing.name }
  end
end
return rows`;

/** Keys: a group's suspended messages, their times. Result: a `Row` for each. */
const LIST_SUSPENDED = `
local rows = {}
for _, id in ipairs(redis.call('HKEYS', KEYS[1])) do
  local message = cmsgpack.unpack(redis.call('HGET', KEYS[1], id))
  rows[#rows + 1] = { id, redis.call('ZSCORE', KEYS[2], id) or 'inf', message.fields, message.steps }
end
return rows`;

type Row = [id: Buffer, due: Buffer | number, fields: Buffer[], steps?: Buffer];
/** A repeat's time is that of its last tick. */
type ScheduledRow = [
  id: Buffer,
  time: Buffer | number,
  fields: Buffer[],
  recurrence?: Buffer,
  name?: Buffer,
];

/** Earliest first. */
export async function listWaiting(
  inspector: Inspector,
  runtime: Runtime,
  { keys, contract }: Source,
): Promise<WaitingMessage[]> {
  const present = ([id, due, fields]: Row): Omit<WaitingMessage, 'kind'> => {
    const { payload, key, headers = {} } = inspectEntry(asRead(fields), contract, Infinity);
    const time = Number(String(due));
    return {
      id: String(id),
      payload,
      key,
      headers,
      dueAt: Number.isFinite(time) ? new Date(time) : undefined,
    };
  };
  const index = scheduleIndexKey(runtime.settings.prefix);
  const scheduled = await inspector.evaluate<ScheduledRow[]>(LIST_SCHEDULED, [
    keys.scheduled,
    index,
    keys.stream,
  ]);
  const waiting = scheduled.map(([id, time, fields, recurrence, name]): WaitingMessage => {
    if (!recurrence) return { ...present([id, time, fields]), kind: 'scheduled' };
    const due = tickAfter(JSON.parse(String(recurrence)) as Recurrence, Number(time));
    return {
      ...present([id, due, fields]),
      // A `@Repeat` stores no payload.
      ...(fields.length === 0 && { payload: { dueAt: new Date(due) } }),
      id: String(name).slice(String(name).indexOf(':') + 1),
      kind: 'repeat',
    };
  });

  for (const group of (await describeStream(runtime.redis, keys)).groups) {
    for (const row of await inspector.evaluate<Row[]>(LIST_SUSPENDED, [
      keys.suspended(group),
      keys.timers(group),
    ])) {
      const [id, due, fields, lines] = row;
      const { steps, doubts } = new Journal(String(lines));
      const open = [...steps.values()].filter(
        ({ wait, children, endedAt }) => (wait ?? children) && !endedAt,
      );
      // A message that was suspended in doubt also runs again before any of its waits ends.
      const deadline = Math.min(...open.map(({ wait }) => wait?.until ?? Infinity));
      waiting.push({
        ...present([id, doubts > 0 ? deadline : due, fields]),
        kind: 'suspended',
        group,
        waits: open.map(({ name }) =>
          isBackoff(name) ? name.slice(0, -backoffOf('').length) : name,
        ),
      });
    }
  }
  const rank = ({ dueAt }: WaitingMessage): number => dueAt?.getTime() ?? Number.MAX_SAFE_INTEGER;
  return waiting.sort((a, b) => rank(a) - rank(b) || a.id.localeCompare(b.id));
}
