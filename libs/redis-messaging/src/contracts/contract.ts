import { flag, isObject, mustBe } from '../options/checks.js';
import type { Codec } from '../wire/codec.js';
import { type Schema, schema } from './schema.js';

/** What every kind of contract takes, beside a `schema`. */
export interface ContractOptions<Value = unknown> {
  /** Turns the payload into bytes and back. Default: JSON. */
  codec?: Codec<Value>;
  /** `false` leaves the module's `prefix` off, for a name that another program owns. Default: `true`. */
  prefix?: boolean;
}

/** What the contract of a stream or a queue takes, beside those. */
export interface SourceContractOptions<Value = unknown> extends ContractOptions<Value> {
  /** `false` leaves its entries readable for other programs, in an app with `encryption`. Default: `true`. */
  encrypt?: boolean;
}

/** A name with the type of its payloads: senders give `Input`, and handlers get `Output`. */
export interface Contract<Kind extends string, Input, Output> {
  readonly kind: Kind;
  readonly name: string;
  readonly schema?: Schema;
  readonly codec?: Codec;
  readonly prefix?: boolean;
  /** For the compiler alone. It is never set. */
  readonly '~types'?: { readonly input: (payload: Input) => void; readonly output: Output };
}

function codec(value: unknown, where: string): Codec {
  if (isObject(value) && typeof value.encode === 'function' && typeof value.decode === 'function') {
    return value as unknown as Codec;
  }
  throw mustBe('an object with encode(value) and decode(bytes)', value, where);
}

export const CONTRACT_CHECKS = { schema, codec, prefix: flag } as const;

export const SOURCE_CHECKS = { ...CONTRACT_CHECKS, encrypt: flag } as const;

export function isContract(value: unknown, kind: string): boolean {
  return isObject(value) && value.kind === kind;
}
