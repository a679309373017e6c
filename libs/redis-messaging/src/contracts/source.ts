import type { Schema } from '../contracts/schema.js';
import type { EntryFormat } from '../wire/entry.js';
import type { StreamKeys } from '../wire/keys.js';

/** A stream as this app uses it: where it is in Redis, and how its entries are read and written. */
export interface Source {
  readonly keys: StreamKeys;
  readonly contract: EntryFormat & { readonly schema?: Schema; readonly result?: Schema };
}
