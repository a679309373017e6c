import type { Schema } from '../contracts/schema.js';
import { bytesCodec, type Codec, textCodec } from '../wire/codec.js';
import type { AsyncApiMessage, JsonSchema } from './document.js';
import { entryFieldsOf } from './entry-fields.js';
import type { SchemaComponents } from './schema-components.js';
import type { Destination, MessageRules, Usage } from './usages.js';

interface Encoding {
  readonly contentType: string;
  /** Ends the sentence "It holds the payload as". */
  readonly words: string;
}

/** A message for each event type of a contract, or else just one. */
export function messagesOf(
  { destination, contract }: Usage,
  schemas: SchemaComponents,
): AsyncApiMessage[] {
  const types = contract.schemas ?? new Map([[undefined, contract.schema]]);
  return [...types].map(([type, schema]) => ({
    ...(type !== undefined && { name: type }),
    ...(destination.type === 'stream' ? asEntry(contract, type) : asWhole(contract)),
    payload: payloadOf(destination, type, schema, contract.codec, schemas),
  }));
}

export function resultMessageOf(
  { name }: Destination,
  result: Schema,
  schemas: SchemaComponents,
): AsyncApiMessage {
  return {
    description: "What the job's handler returned.",
    contentType: 'application/json',
    payload: schemas.referTo(result, `${name}_result`, `the result of "${name}"`),
  };
}

/** Whether a contract says no more about its messages than a name does. */
export function isBare({ schema, schemas, codec, field, format, key }: MessageRules): boolean {
  return !(schema ?? schemas ?? codec ?? field ?? key) && format !== 'fields';
}

function asEntry(
  contract: MessageRules,
  type: string | undefined,
): Omit<AsyncApiMessage, 'payload'> {
  const { field = '_payload', format, codec, typeField } = contract;
  const headers = entryFieldsOf(contract, type);
  const typed = type === undefined ? '' : ` The field \`${typeField}\` holds \`${type}\`.`;
  if (format === 'fields') {
    return {
      description: `Each member of the payload is a field of the entry, as text.${typed}`,
      headers,
      'x-redis': { format },
    };
  }
  const { contentType, words } = encodingOf(codec);
  return {
    description: `The entry's field \`${field}\` holds the payload as ${words}.${typed}`,
    contentType,
    headers,
    'x-redis': { field },
  };
}

function asWhole({ codec }: MessageRules): Omit<AsyncApiMessage, 'payload'> {
  const { contentType, words } = encodingOf(codec);
  const bareText = codec ? '' : ' Text that is not JSON is read as a string.';
  return { description: `The whole message is the payload, as ${words}.${bareText}`, contentType };
}

function encodingOf(codec: Codec | undefined): Encoding {
  if (!codec) return { contentType: 'application/json', words: 'JSON' };
  if (codec === textCodec) return { contentType: 'text/plain', words: 'UTF-8 text' };
  const words =
    codec === bytesCodec
      ? 'bytes'
      : "bytes in the app's own encoding. The schema describes the decoded value";
  return { contentType: 'application/octet-stream', words };
}

function payloadOf(
  { name }: Destination,
  type: string | undefined,
  schema: Schema | undefined,
  codec: Codec | undefined,
  schemas: SchemaComponents,
): JsonSchema {
  if (codec === bytesCodec) return { type: 'string', format: 'binary' };
  if (!schema) return codec === textCodec ? { type: 'string' } : {};
  return type === undefined
    ? schemas.referTo(schema, name, `the schema of "${name}"`)
    : schemas.referTo(schema, `${name}_${type}`, `the schema of the type "${type}" of "${name}"`);
}
