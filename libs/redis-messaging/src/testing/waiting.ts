import type { Source } from '../contracts/source.js';
import { withoutCiphertexts } from '../encryption/ciphertext.js';
import { type Recurrence, tickAfter } from '../options/recurrence.js';
import { LIST_ALL_SCHEDULED, LIST_ALL_SUSPENDED } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { GroupStore } from '../store/group-store.js';
import { inspect } from '../store/inspect.js';
import { describeStream } from '../store/stream-counts.js';
import { presentEntry, type StreamEntry } from '../wire/entry.js';
import type { Fields } from '../wire/fields.js';
import { Journal } from '../wire/journal.js';
import { ownIdIn, scheduleIndexKey } from '../wire/keys.js';
import { backoffOf, isBackoff } from '../wire/step-record.js';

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

type Row = [id: string, due: string | number, fields: Fields, journal?: string];
/** A repeat's time is that of its last tick. */
type ScheduledRow = [
  id: string,
  time: string | number,
  fields: Fields,
  recurrence?: string,
  name?: string,
];

/** Earliest first. */
export async function listWaiting(runtime: Runtime, source: Source): Promise<WaitingMessage[]> {
  const { keys } = source;
  const present = ([id, due, fields]: Row): Omit<WaitingMessage, 'kind'> => {
    const { type: _type, ...envelope } = inspect(runtime, source, fields, Infinity);
    const time = Number(due);
    return {
      ...presentEntry(id, envelope),
      dueAt: Number.isFinite(time) ? new Date(time) : undefined,
    };
  };
  const index = scheduleIndexKey(runtime.settings.prefix);
  const scheduled = await runtime.redis.run<ScheduledRow[]>(
    LIST_ALL_SCHEDULED,
    [keys.scheduled, index, keys.stream],
    [],
  );
  const waiting = scheduled.map(([id, time, fields, recurrence, name]): WaitingMessage => {
    if (!recurrence) return { ...present([ownIdIn(name) ?? id, time, fields]), kind: 'scheduled' };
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
    const store = new GroupStore(runtime, keys, group);
    for (const row of await store.run<Row[]>(LIST_ALL_SUSPENDED, [], runtime.redis)) {
      const [id, due, fields, lines] = row;
      const { steps, doubts } = new Journal(withoutCiphertexts(String(lines)));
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
