import type { Report } from '../../events.js';
import { isRefusal } from '../../redis/call-error.js';
import type { Connection } from '../../redis/connection.js';
import { CHECK_POSITION, READ, READ_LIST, READ_ORDERED } from '../../redis/scripts.generated.js';
import type { ReadReply } from '../../store/fetch-replies.js';
import type { GroupScript } from '../../store/group-script.js';
import type { GroupStore } from '../../store/group-store.js';
import type { ReadReply as StreamsReply } from '../../wire/fields.js';
import type { StreamHandlerDefinition } from '../handler-definition.js';
import type { QueueIntake } from './queue-intake.js';

/** A way to claim up to `count` entries that the group has never read. It never blocks. */
export type ReadStrategy = (
  connection: Connection,
  count: number,
  isBehind: boolean,
) => Promise<ReadReply>;

/**
 * Redis limits a read only by count. The part of a reply beyond this size is dropped as it arrives.
 */
const MAX_READ_BYTES = 16 * 2 ** 20;
/** From this many entries on, passing them through Lua costs more than a second command does. */
const BULK_READ_COUNT = 32;

export function readStrategyOf(
  { label, settings }: StreamHandlerDefinition,
  store: GroupStore,
  report: Report,
  queues: QueueIntake | undefined,
): ReadStrategy {
  const { ordered } = settings;
  const { list } = store.keys;
  if (!queues && !list && !ordered) return plainStrategyOf(store);

  let hasWarned = false;
  return async (connection, count) => {
    const run = (script: GroupScript, rules: string = ''): Promise<ReadReply> =>
      store.run(script, [count, ordered ? ordered.by : '', rules], connection, MAX_READ_BYTES);
    const result = await (queues ? queues.read(run) : run(list ? READ_LIST : READ_ORDERED));
    const [, , , keyless] = result;
    if (keyless && !hasWarned) {
      hasWarned = true;
      const message = `${label} is ordered, but got a message with no key, which waits for no other. Pass "key" to add(). "by" names a field of the entry, and doesn't look inside a JSON payload.`;
      report({ type: 'warning', message });
    }
    return result;
  };
}

function plainStrategyOf(store: GroupStore): ReadStrategy {
  // Under a steady flow a consumer is never behind, and yet each read brings many.
  let lastCount = 0;
  let isSkipping = false;
  return async (connection, count, isBehind) => {
    const isBulk = count >= BULK_READ_COUNT && (isBehind || lastCount >= BULK_READ_COUNT);
    const result =
      (isBulk && !isSkipping && (await readInBulk(store, connection, count))) ||
      (await store.run<ReadReply>(READ, [count], connection, MAX_READ_BYTES));
    lastCount = result[0].length;
    isSkipping = result[1] === 'skipping';
    return result;
  };
}

/** Resolves to `undefined` if Redis refuses the read. See lua/store/bulk_reads.lua. */
async function readInBulk(
  store: GroupStore,
  connection: Connection,
  count: number,
): Promise<ReadReply | undefined> {
  const { keys, name, consumer } = store;
  const streams = [keys.stream, keys.bulkReads(name), '>', '>'];
  const args = ['GROUP', name, consumer, 'COUNT', count, 'STREAMS', ...streams];
  try {
    const [checked, reply] = await Promise.all([
      // If only the position check fails, the entries have still been claimed, so they must be
      // returned.
      store.run<string>(CHECK_POSITION, [], connection).catch(() => undefined),
      connection.call<StreamsReply>('xreadgroup', args, MAX_READ_BYTES),
    ]);
    const entries = reply?.[0][1] ?? [];
    const position = entries.at(-1)?.[0] ?? checked;
    return [entries, entries.length < count && position ? 'caught-up' : 'behind', position];
  } catch (error) {
    if (isRefusal(error, 'NOGROUP')) return undefined;
    throw error;
  }
}
