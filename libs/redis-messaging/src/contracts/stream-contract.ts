import { checkObject, invalidOption, isObject, mustBe, name } from '../options/checks.js';
import { type EntryFormat, ENVELOPE_FIELDS } from '../wire/entry.js';
import { type Contract, CONTRACT_CHECKS, type ContractOptions, isContract } from './contract.js';
import { schema, type Schema } from './schema.js';

/** The options of `defineStream`. */
export interface StreamContractOptions<
  Value = unknown,
  Result = unknown,
> extends ContractOptions<Value> {
  /** The schema of a job's result. It is checked at the handler and at the caller. */
  result?: Schema<unknown, Result>;
  /** The field that holds the payload, such as `'data'`. Default: `'_payload'`. */
  field?: string;
  /** `'fields'` writes each member of the payload as a field of its own. Default: `'json'`. */
  format?: 'json' | 'fields';
}

/** A stream and the type of its messages. It goes wherever a stream's name does. */
export interface StreamContract<Input = unknown, Output = Input, Result = unknown>
  extends Contract<'stream', Input, Output>, Omit<EntryFormat, 'kind'> {
  /** What the caller of a job gets. */
  readonly result?: Schema<unknown, Result>;
}

/** A stream's name or contract, whatever its payloads. */
export type AnyStream = string | StreamContract<never, unknown>;

function format(value: unknown, where: string): 'json' | 'fields' {
  const word = typeof value === 'string' ? value.trim().toLowerCase() : value;
  if (word === 'json' || word === 'fields') return word;
  throw mustBe("'json' or 'fields'", value, where);
}

function field(value: unknown, where: string): string {
  if (!ENVELOPE_FIELDS.includes(value as string)) return name(value, where);
  throw mustBe(`a name other than ${ENVELOPE_FIELDS.join(', ')}`, value, where);
}

/** Names a stream and types its messages. A `schema` is checked at the sender and at the handler. */
export function defineStream<Input, Output, Result = unknown>(
  stream: string,
  options: StreamContractOptions<unknown, Result> & { schema: Schema<Input, Output> },
): StreamContract<Input, Output, Result>;
export function defineStream<Payload = unknown, Result = unknown>(
  stream: string,
  options: StreamContractOptions<unknown, Result> & { format: 'fields' },
): StreamContract<
  Payload,
  unknown extends Payload ? unknown : { [Field in keyof Payload]: string },
  Result
>;
export function defineStream<Payload = unknown, Result = unknown>(
  stream: string,
  options?: StreamContractOptions<Payload, Result>,
): StreamContract<Payload, Payload, Result>;
export function defineStream(stream: string, options: object = {}): StreamContract {
  const where = `defineStream(${JSON.stringify(name(stream, 'defineStream: the name'))})`;
  const checked = checkObject(
    { ...CONTRACT_CHECKS, field, format, result: schema },
    options,
    where,
  );
  if (checked.format === 'fields' && (checked.field || checked.codec)) {
    throw invalidOption(
      `${where}: format 'fields' has no single payload field, so leave out "field" and "codec".`,
    );
  }
  return Object.freeze({ kind: 'stream', name: stream, ...checked });
}

/** A bare name is a contract with no options. */
export function streamContract(value: unknown, where: string): StreamContract {
  if (isContract(value, 'stream')) return value as StreamContract;
  if (isObject(value))
    throw mustBe("a stream's name, or a contract from defineStream", value, where);
  return { kind: 'stream', name: name(value, where) };
}
