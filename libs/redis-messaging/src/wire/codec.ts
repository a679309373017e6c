import { invalidMessage, invalidPayload } from '../errors.js';
import { describeFailure, explain } from './failure.js';
import type { Written } from './fields.js';
import { textOrBytes } from './message.js';

/** Turns a payload into bytes and back, in place of JSON. */
export interface Codec<Value = unknown> {
  encode(value: Value): Uint8Array | string;
  decode(bytes: Buffer): Value;
}

/** The payload is a string, stored as UTF-8 and never parsed. */
export const textCodec: Codec<string> = {
  encode(value: string): string {
    if (typeof value === 'string' && value.isWellFormed()) return value;
    throw new TypeError('textCodec takes a well-formed string.');
  },
  decode(bytes: Buffer): string {
    const text = textOrBytes(bytes);
    if (typeof text === 'string') return text;
    throw new TypeError('The bytes are not UTF-8 text.');
  },
};

/** The payload is bytes, stored as they are. */
export const bytesCodec: Codec<Buffer> = {
  encode(value: Buffer): Buffer {
    if (ArrayBuffer.isView(value)) return value;
    throw new TypeError('bytesCodec takes a Buffer.');
  },
  decode: (bytes: Buffer) => bytes,
};

/** Bytes are copied both ways, so that neither side sees a later change by the other. */
export function encodeWith(codec: Codec, value: unknown): Written {
  try {
    const encoded = codec.encode(value);
    return typeof encoded === 'string'
      ? (textCodec.encode(encoded) as string)
      : Buffer.copyBytesFrom(encoded);
  } catch (error) {
    throw invalidPayload(`The codec can't encode the payload: ${explain(describeFailure(error))}`);
  }
}

export function decodeWith(codec: Codec, bytes: Written): unknown {
  try {
    return codec.decode(Buffer.from(bytes));
  } catch (error) {
    throw invalidMessage(`The codec can't decode the payload: ${explain(describeFailure(error))}`);
  }
}
