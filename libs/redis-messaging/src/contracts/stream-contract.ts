import {
  callable,
  checkObject,
  flag,
  invalidOption,
  isObject,
  mustBe,
  name,
} from '../options/checks.js';
import { type EntryFormat, ENVELOPE_FIELDS, TYPE } from '../wire/entry.js';
import { isRecord } from '../wire/record.js';
import {
  type Contract,
  isContract,
  SOURCE_CHECKS,
  type SourceContractOptions,
} from './contract.js';
import { schema, type Schema } from './schema.js';

/** The options of `defineStream`. */
export interface StreamContractOptions<
  Value = unknown,
  Result = unknown,
  Keyed = Value,
  Returned = unknown,
> extends SourceContractOptions<Value> {
  /** The schema of a job's result. It is checked at the handler and at the caller. */
  result?: Schema<Returned, Result> | Schema<unknown, Result>;
  /** The field that holds the payload, such as `'data'`. Default: `'_payload'`. */
  field?: string;
  /** `'fields'` writes each member of the payload as a field of its own. Default: `'json'`. */
  format?: 'json' | 'fields';
  /** Gives each message's `key` from its payload. A call's own `key` wins. Default: none. */
  key?: (payload: Keyed) => string | number;
}

/** The options of `defineStream` for a stream with several kinds of event. */
export interface EventStreamOptions<
  Type extends string,
  Payload,
  Result = unknown,
  Returned = unknown,
> extends StreamContractOptions<unknown, Result, Payload, Returned> {
  /** The type of an entry that has none. Default: such an entry is invalid. */
  defaultType?: NoInfer<Type>;
  /** The field that holds the type. Default: `'_type'`. */
  typeField?: string;
  /** The stream has more types than these, and handlers pass over them. Default: `false`, so such an entry becomes a dead letter. */
  ignoreOtherTypes?: boolean;
}

/** A stream and the type of its messages. It goes wherever a stream's name does. */
export interface StreamContract<
  Input = unknown,
  Output = Input,
  Result = unknown,
  Returned = unknown,
>
  extends Contract<'stream', Input, Output>, Omit<EntryFormat, 'kind'> {
  /** Turns what a job's handler returns into what its caller gets. */
  readonly result?: Schema<Returned, Result>;
}

/** A stream with several kinds of event. Each of its `types` is a contract of its own. */
export interface EventStreamContract<
  Inputs,
  Outputs extends Record<keyof Inputs, unknown>,
  Result = unknown,
  Returned = unknown,
> extends StreamContract<Inputs[keyof Inputs], Outputs[keyof Inputs], Result, Returned> {
  readonly types: {
    readonly [Type in keyof Inputs]: StreamContract<Inputs[Type], Outputs[Type], Result, Returned>;
  };
}

type Sides<Schemas extends Record<string, Schema>, Side extends 'input' | 'output'> = {
  [Type in keyof Schemas]: NonNullable<Schemas[Type]['~standard']['types']>[Side];
};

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

function types(value: unknown, where: string): Map<string, Schema | undefined> {
  const entries = Array.isArray(value)
    ? value.map((type) => [name(type, `${where}: each type`), undefined] as const)
    : Object.entries(isRecord(value) ? value : {}).map(
        ([type, given]) =>
          [name(type, `${where}: each type`), schema(given, `${where}: "${type}"`)] as const,
      );
  if (entries.length > 0) return new Map<string, Schema | undefined>(entries);
  throw mustBe('an object with a schema for each type, or an array of their names', value, where);
}

const CHECKS = {
  ...SOURCE_CHECKS,
  field,
  format,
  result: schema,
  key: callable,
  types,
  typeField: field,
  defaultType: name,
  ignoreOtherTypes: flag,
} as const;

/** Names a stream and types its messages. A `schema` is checked at the sender and at the handler. */
export function defineStream<
  Schemas extends Record<string, Schema>,
  Result = unknown,
  Returned = Result,
>(
  stream: string,
  options: { types: Schemas } & EventStreamOptions<
    keyof Schemas & string,
    NoInfer<Sides<Schemas, 'input'>[keyof Schemas]>,
    Result,
    Returned
  >,
): EventStreamContract<Sides<Schemas, 'input'>, Sides<Schemas, 'output'>, Result, Returned>;
export function defineStream<Payloads, Result = unknown, Returned = Result>(
  stream: string,
  options: { types: readonly (keyof Payloads & string)[] } & EventStreamOptions<
    keyof Payloads & string,
    Payloads[keyof Payloads],
    Result,
    Returned
  >,
): EventStreamContract<Payloads, Payloads, Result, Returned>;
export function defineStream<Input, Output, Result = unknown, Returned = Result>(
  stream: string,
  options: StreamContractOptions<unknown, Result, NoInfer<Input>, Returned> & {
    schema: Schema<Input, Output>;
  },
): StreamContract<Input, Output, Result, Returned>;
export function defineStream<Payload = unknown, Result = unknown, Returned = Result>(
  stream: string,
  options: StreamContractOptions<unknown, Result, Payload, Returned> & { format: 'fields' },
): StreamContract<
  Payload,
  unknown extends Payload ? unknown : { [Field in keyof Payload]: string },
  Result,
  Returned
>;
export function defineStream<Payload = unknown, Result = unknown, Returned = Result>(
  stream: string,
  options?: StreamContractOptions<Payload, Result, Payload, Returned>,
): StreamContract<Payload, Payload, Result, Returned>;
export function defineStream(stream: string, options: object = {}): StreamContract {
  const where = `defineStream(${JSON.stringify(name(stream, 'defineStream: the name'))})`;
  const { types: schemas, ...checked } = checkObject(CHECKS, options, where);
  if (checked.format === 'fields' && (checked.field || checked.codec)) {
    throw invalidOption(
      `${where}: format 'fields' has no single payload field, so leave out "field" and "codec".`,
    );
  }
  const contract = { kind: 'stream', name: stream, ...checked } as const;
  if (schemas) return withTypes(contract, schemas, where);
  if (checked.typeField ?? checked.defaultType ?? checked.ignoreOtherTypes)
    throw invalidOption(
      `${where}: "typeField", "defaultType" and "ignoreOtherTypes" need "types".`,
    );
  return Object.freeze(contract);
}

function withTypes(
  contract: StreamContract,
  schemas: ReadonlyMap<string, Schema | undefined>,
  where: string,
): StreamContract {
  const { defaultType, typeField = TYPE } = contract;
  if (contract.schema)
    throw invalidOption(`${where}: each of "types" has its own schema, so leave out "schema".`);
  if (defaultType !== undefined && !schemas.has(defaultType))
    throw mustBe(
      `one of the types ${[...schemas.keys()].join(', ')}`,
      defaultType,
      `${where}: "defaultType"`,
    );
  if (typeField === (contract.field ?? '_payload'))
    throw invalidOption(`${where}: "typeField" can't be the field that holds the payload.`);
  const shared = { ...contract, typeField, knownTypes: new Set(schemas.keys()) };
  const each = [...schemas].map(([type, own]) => [
    type,
    Object.freeze({ ...shared, type, schema: own, schemas: new Map([[type, own]]) }),
  ]);
  return Object.freeze({ ...shared, schemas, types: Object.freeze(Object.fromEntries(each)) });
}

/** A bare name is a contract with no options. */
export function streamContract(value: unknown, where: string): StreamContract {
  if (isContract(value, 'stream')) return value as StreamContract;
  if (isObject(value))
    throw mustBe("a stream's name, or a contract from defineStream", value, where);
  return { kind: 'stream', name: name(value, where) };
}
