import { Eventually } from '../async/eventually.js';
import { validate, type Schema } from '../contracts/schema.js';
import { invalidMessage } from '../errors.js';
import type { EntryFormat, Envelope } from '../wire/entry.js';
import type { StreamKeys } from '../wire/keys.js';
import { excerpt } from '../wire/redact.js';

/** A stream as this app uses it: where it is in Redis, and how its entries are read and written. */
export interface Source {
  readonly keys: StreamKeys;
  readonly contract: EntryFormat & {
    readonly schema?: Schema | undefined;
    readonly result?: Schema;
    readonly key?: (payload: never) => unknown;
    /** Where entries have types: the schema of each type that this contract covers. */
    readonly schemas?: ReadonlyMap<string, Schema | undefined>;
    /** Every type that `defineStream` was given, also those that this contract doesn't cover. */
    readonly knownTypes?: ReadonlySet<string>;
    readonly ignoreOtherTypes?: boolean;
    /** Set where it is meant to cover all of the known types. */
    readonly types?: object | undefined;
  };
}

/** Gives what the schema for an entry's type makes of its payload, or throws an `INVALID_MESSAGE` error. */
export function checkPayload(
  { contract }: Source,
  { payload, type }: Envelope,
): Eventually<unknown> {
  const { schema, schemas, typeField } = contract;
  if (!schemas) return validate(schema, payload, invalidMessage);
  if (type === undefined) {
    throw invalidMessage(
      `The entry has no type in "${typeField}", and the contract has no "defaultType".`,
    );
  }
  if (schemas.has(type)) return validate(schemas.get(type), payload, invalidMessage);
  throw invalidMessage(`The contract has no type ${JSON.stringify(excerpt(type, 100))}.`);
}

/** Whether a reader of this contract passes over entries of this type. */
export function leavesOut({ contract }: Source, type: string | undefined): boolean {
  const isPartial = !contract.types || contract.ignoreOtherTypes === true;
  return type !== undefined && isPartial && contract.schemas?.has(type) === false;
}
