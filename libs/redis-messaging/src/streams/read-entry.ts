import { checkPayload, leavesOut, type Source } from '../contracts/source.js';
import { ownCodeOf, RedisMessagingError } from '../errors.js';
import type { Runtime } from '../runtime.js';
import { decodeEntry, presentEntry, type StreamEntry, typeIn } from '../wire/entry.js';
import type { RawEntry } from '../wire/fields.js';
import { idAfter } from '../wire/ids.js';
import { inspect } from '../store/inspect.js';

/** `replay` or `follow` met an entry that can't be read. `entry` shows it as it is stored. */
export class UnreadableEntryError extends RedisMessagingError {
  override readonly name: string = 'UnreadableEntryError';
  readonly #entry: StreamEntry;

  /** @param lacksKey The entry may be sound, and a process with its encryption key could read it. */
  constructor(
    message: string,
    entry: StreamEntry,
    readonly lacksKey: boolean = false,
  ) {
    super('UNREADABLE_ENTRY', message);
    this.#entry = entry;
  }

  /** A getter, so that logging the error doesn't log the payload. */
  get entry(): StreamEntry {
    return this.#entry;
  }
}

/** Followers share a live entry, and a binary payload is handed on as it is, so each needs a copy. */
export function ownCopyOf([id, fields]: RawEntry): RawEntry {
  return [id, fields.map((field) => (typeof field === 'string' ? field : Buffer.from(field)))];
}

/** An entry as `replay` and `follow` give it, unless the contract is for another type. Rejects with an `UnreadableEntryError`. */
export async function entryOf(
  runtime: Runtime,
  source: Source,
  [id, fields]: RawEntry,
): Promise<StreamEntry | undefined> {
  const { keys, contract } = source;
  if (leavesOut(source, typeIn(fields, contract))) return undefined;
  try {
    const envelope = decodeEntry(
      runtime.cipherOf(keys).decryptEntry(fields),
      contract,
      runtime.settings.maxMessageBytes,
    );
    return presentEntry(id, { ...envelope, payload: await checkPayload(source, envelope) });
  } catch (error) {
    throw new UnreadableEntryError(
      `The entry ${id} of "${keys.name}" can't be read: ${(error as Error).message} A replay can go on from '${idAfter(id)}'.`,
      presentEntry(id, inspect(runtime, source, fields)),
      ownCodeOf(error) === 'MISSING_KEY',
    );
  }
}
