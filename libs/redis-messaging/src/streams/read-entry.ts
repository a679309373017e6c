import { validate } from '../contracts/schema.js';
import type { Source } from '../contracts/source.js';
import { invalidMessage, RedisMessagingError } from '../errors.js';
import type { Runtime } from '../runtime.js';
import { decodeEntry, inspectEntry, type StreamEntry } from '../wire/entry.js';
import type { RawEntry } from '../wire/fields.js';
import { idAfter } from '../wire/ids.js';

/** `replay` or `follow` met an entry that can't be read. `entry` shows it as it is stored. */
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

/** An entry as `replay` and `follow` give it. Rejects with an `UnreadableEntryError`. */
export async function entryOf(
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
      `The entry ${id} of "${keys.name}" can't be read: ${(error as Error).message} A replay can go on from '${idAfter(id)}'.`,
      { id, payload, key, headers },
    );
  }
}
