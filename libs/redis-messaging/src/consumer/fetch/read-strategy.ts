import type { Report } from '../../events.js';
import type { Connection } from '../../redis/connection.js';
import type { GroupScript } from '../../store/group-script.js';
import type { GroupStore } from '../../store/group-store.js';
import { CHECK_POSITION, type PositionResult } from '../../store/scripts/check-position.js';
import { GIVE_BACK } from '../../store/scripts/give-back.js';
import { POP_JOBS } from '../../store/scripts/pop-jobs.js';
import { READ, READ_ORDERED, type ReadResult } from '../../store/scripts/read.js';
import type { RawEntry, ReadReply } from '../../wire/fields.js';
import type { StreamHandlerDefinition } from '../handler-definition.js';
import type { LineIntake } from './line-intake.js';

/** A way to claim up to `count` entries that the group has never read. It never blocks. */
export type ReadStrategy = (
  connection: Connection,
  count: number,
  isBehind: boolean,
) => Promise<ReadResult>;

/** Redis limits a read by count alone. What a reply holds past this is dropped as it arrives. */
const MAX_READ_BYTES = 16 * 2 ** 20;
/** From this many entries on, passing them through Lua costs more than a second command does. */
const BULK_READ_COUNT = 32;

export function readStrategyOf(
  { label, settings }: StreamHandlerDefinition,
  store: GroupStore,
  report: Report,
  lines: LineIntake | undefined,
): ReadStrategy {
  const { ordered } = settings;
  const scripts = store.keys.list ? POP_JOBS : ordered ? READ_ORDERED : READ;
  if (!lines && scripts === READ) {
    // Under a steady flow a consumer is never behind, and yet each read brings many.
    let lastCount = 0;
    return async (connection, count, isBehind) => {
      const result = await (count >= BULK_READ_COUNT && (isBehind || lastCount >= BULK_READ_COUNT)
        ? readInBulk(store, connection, count)
        : store.run<ReadResult>(READ.direct, [count], connection, MAX_READ_BYTES));
      lastCount = result[0].length;
      return result;
    };
  }

  const args = [ordered ? ordered.by : '', lines?.rules ?? ''];
  let hasWarned = false;
  return async (connection, count) => {
    const run = (script: GroupScript): Promise<ReadResult> =>
      store.run(script, [count, ...args], connection, MAX_READ_BYTES);
    const result = await (lines ? lines.read(scripts, run) : run(scripts.direct));
    const [, , , keyless] = result;
    if (keyless && !hasWarned) {
      hasWarned = true;
      const message = `${label} is ordered, but got a message with no key, which waits for no other. Pass "key" to add(). "by" names a field of the entry, and doesn't look inside a JSON payload.`;
      report({ type: 'warning', message });
    }
    return result;
  };
}

async function readInBulk(
  store: GroupStore,
  connection: Connection,
  count: number,
): Promise<ReadResult> {
  const args = [
    'GROUP',
    store.name,
    store.consumer,
    'COUNT',
    count,
    'STREAMS',
    store.keys.stream,
    '>',
  ];
  const [checked, reply] = await Promise.all([
    // Where only the check fails, the entries are ours all the same.
    store.run<PositionResult>(CHECK_POSITION, [count], connection).catch(() => undefined),
    connection.call<ReadReply>('xreadgroup', args, MAX_READ_BYTES),
  ]);
  const entries = reply?.[0][1] ?? [];
  const position = entries.at(-1)?.[0] ?? checked?.[0];
  const state = entries.length < count && position ? 'caught-up' : 'behind';
  if (!checked?.[1].length) return [entries, state, position];

  const kept = new Set(entries.map(([id]) => id));
  const spared = checked[1].filter(([id]) => kept.delete(id));
  await store.run(GIVE_BACK, spared.flat(), connection);
  return [entries.filter(([id]) => kept.has(id)), state, position];
}

/** Whether all of an entry arrived within `MAX_READ_BYTES`. */
export function isWhole([, fields]: RawEntry): boolean {
  return !(fields as readonly unknown[]).includes(null);
}
