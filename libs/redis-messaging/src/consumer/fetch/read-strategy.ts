import type { Connection } from '../../redis/connection.js';
import type { GroupStore } from '../../store/group-store.js';
import { CHECK_POSITION, type PositionReply } from '../../store/scripts/check-position.js';
import { GIVE_BACK } from '../../store/scripts/give-back.js';
import { type OrderedReply, READ_ORDERED } from '../../store/scripts/read-ordered.js';
import type { RawEntry, ReadReply } from '../../wire/fields.js';

/**
 * A way to get up to `count` entries that the group has never read. Where there is none, it waits
 * on `reader` for a while, and may then come back empty.
 */
export type ReadStrategy = (
  group: GroupStore,
  reader: Connection,
  count: number,
) => Promise<RawEntry[]>;

/**
 * A blocked `XREADGROUP` would take entries with no check before it. So a plain read does the
 * waiting, and the check and the claim follow it in the same packet.
 */
export function plainIntake(): ReadStrategy {
  let caughtUpAt: Buffer | undefined;
  return async (group, reader, count) => {
    const { name, consumer, keys } = group;
    const waiting = caughtUpAt && waitForEntry(reader, keys.stream, caughtUpAt);
    caughtUpAt = undefined;
    const args = ['GROUP', name, consumer, 'COUNT', count, 'STREAMS', keys.stream, '>'];
    const [[position, spared], reply] = await Promise.all([
      group.run<PositionReply>(CHECK_POSITION, [count], reader),
      reader.call<ReadReply>('xreadgroup', args),
      waiting,
    ]);
    const entries = reply?.[0][1] ?? [];
    if (entries.length < count) caughtUpAt = entries.at(-1)?.[0] ?? position;
    if (spared.length === 0) return entries;

    const read = new Set(entries.map(([id]) => String(id)));
    const taken = spared.filter(([id]) => read.delete(String(id)));
    await group.run(GIVE_BACK, taken.flat(), reader);
    return entries.filter(([id]) => read.has(String(id)));
  };
}

function waitForEntry(reader: Connection, stream: string, after: Buffer): Promise<unknown> {
  return reader.call('xread', ['COUNT', 1, 'BLOCK', reader.blockTime, 'STREAMS', stream, after]);
}

/** A script can't block, so a plain read, which claims nothing, does the waiting. */
export function orderedIntake(by: string, onKeyless: () => void): ReadStrategy {
  let hasWarned = false;
  return async (group, reader, count) => {
    const [free, caughtUpAt, keyless] = await group.run<OrderedReply>(
      READ_ORDERED,
      [count, by],
      reader,
    );
    if (keyless > 0 && !hasWarned) {
      hasWarned = true;
      onKeyless();
    }
    if (free.length === 0 && caughtUpAt) await waitForEntry(reader, group.keys.stream, caughtUpAt);
    return free;
  };
}
