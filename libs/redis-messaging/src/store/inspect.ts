import type { Source } from '../contracts/source.js';
import type { Runtime } from '../runtime.js';
import { type Envelope, inspectEntry } from '../wire/entry.js';
import type { Fields } from '../wire/fields.js';

/** A stored entry for a person to look at. It never throws, even if the entry can't be decrypted or parsed. */
export function inspect(
  runtime: Runtime,
  { keys, contract }: Source,
  stored: Fields,
  maxBytes: number = runtime.settings.maxMessageBytes,
): Envelope {
  const fields = runtime.cipherOf(keys).lenient.decryptEntry(stored);
  return inspectEntry(fields, contract, maxBytes);
}
