import { sleep } from '../async/timers.js';
import { validate } from '../contracts/schema.js';
import type { Source } from '../contracts/source.js';
import { invalidMessage, RedisMessagingError } from '../errors.js';
import type { ReplayRange } from '../options/replay-options.js';
import { isOutage } from '../redis/call-error.js';
import type { Connection } from '../redis/connection.js';
import type { Runtime } from '../runtime.js';
import { decodeEntry, inspectEntry, type StreamEntry } from '../wire/entry.js';
import { type RawEntry, type ReadReply, sizeOf } from '../wire/fields.js';
import { compareIds, idAfter, idBefore, timeOf } from '../wire/ids.js';
import type { StreamKeys } from '../wire/keys.js';

const PAGE_ENTRIES = 500;
const PAGE_BYTES = 4 * 2 ** 20;

/** `replay` met an entry that can't be read. `entry` shows it as it is stored. */
export class UnreadableEntryError extends RedisMessagingError {
  override readonly name: string = 'UnreadableEntryError';
  readonly #entry: StreamEntry;

  constructor(message: string, entry: StreamEntry) {
    super('UNREADABLE_ENTRY', message);
    this.#entry = entry;
  }

  /** A getter, so that logging the error doesn't log the payload. */
  get entry(): StreamEntry {
    return this.#entry;
  }
}

/** Reads a stream page by page, outside any group. History and live entries come by one cursor. */
export async function* replay(
  runtime: Runtime,
  source: Source,
  { from = '0-0', to, follow = false, signal }: ReplayRange,
): AsyncGenerator<StreamEntry, void> {
  const { server, redis, ended } = runtime;
  const { keys } = source;
  const reader = follow && !signal?.aborted ? server.connect(keys.stream) : undefined;
  const isOver = (): boolean => Boolean(signal?.aborted || reader?.isClosed);
  const hangUp = (): void => void (reader && server.disconnect(reader));
  signal?.addEventListener('abort', hangUp);
  const ignoreEnd = ended.onOpen(hangUp);

  try {
    for (let cursor = idBefore(from), count = 8; !isOver() && cursor !== to;) {
      const page = reader
        ? await awaitPage(reader, keys, cursor, count)
        : await redis.try(() => readPage(server.connectionFor(keys.stream), keys, cursor, count));
      let bytes = 1;
      for (const [id, fields] of page ?? []) {
        cursor = id;
        if (isOver() || (to !== undefined && compareIds(cursor, to) > 0)) return;
        bytes += sizeOf(fields);
        yield await entryOf(runtime, source, [id, fields]);
      }
      if (!page) continue;
      const isCaughtUp = page.length < count;
      if (isCaughtUp && (!follow || (to && page.length === 0 && timeOf(to) < new Date()))) return;
      const fitting = Math.ceil((PAGE_BYTES * Math.max(page.length, 1)) / bytes);
      count = Math.min(isCaughtUp ? count : count * 2, fitting, PAGE_ENTRIES);
    }
  } finally {
    signal?.removeEventListener('abort', hangUp);
    ignoreEnd();
    hangUp();
  }
}

async function readPage(
  connection: Connection,
  keys: StreamKeys,
  cursor: string,
  count: number,
  ...block: (string | number)[]
): Promise<RawEntry[]> {
  const args = ['COUNT', count, ...block, 'STREAMS', keys.stream, cursor];
  return (await connection.call<ReadReply>('xread', args))?.[0][1] ?? [];
}

/** Resolves to `undefined` in an outage, which a follower sits out. */
async function awaitPage(
  reader: Connection,
  keys: StreamKeys,
  cursor: string,
  count: number,
): Promise<RawEntry[] | undefined> {
  await reader.ready();
  try {
    return await readPage(reader, keys, cursor, count, 'BLOCK', reader.blockTime);
  } catch (error) {
    if (!isOutage(error)) throw error;
    if (!reader.isClosed) await sleep(50);
    return undefined;
  }
}

async function entryOf(
  { settings }: Runtime,
  { keys, contract }: Source,
  [id, fields]: RawEntry,
): Promise<StreamEntry> {
  try {
    const { payload, key, headers = {} } = decodeEntry(fields, contract, settings.maxMessageBytes);
    return { id, payload: await validate(contract.schema, payload, invalidMessage), key, headers };
  } catch (error) {
    const { payload, key, headers = {} } = inspectEntry(fields, contract, settings.maxMessageBytes);
    throw new UnreadableEntryError(
      `The entry ${id} of "${keys.name}" can't be read: ${(error as Error).message} To go on, replay from '${idAfter(id)}'.`,
      { id, payload, key, headers },
    );
  }
}
