import { isUtf8 } from 'node:buffer';
import { invalidPayload } from '../errors.js';
import type { Written } from './fields.js';
import { parseJson } from './parse-json.js';
import { stringifyJson } from './stringify-json.js';

/** UTF-8 as text. Other bytes are copied, so that whoever gets them may change them. */
export function textOrBytes(value: Written): Written {
  if (typeof value === 'string') return value;
  return isUtf8(value) ? value.toString() : Buffer.from(value);
}

/** Reads a channel message: JSON is parsed, and anything else is text or bytes. */
export function decodeMessage(bytes: Written): unknown {
  const text = textOrBytes(bytes);
  return typeof text === 'string' ? decodeText(text) : text;
}

/** Writes a channel message. Bytes go as they are, where they would read back as bytes. */
export function encodeMessage(payload: unknown, maxBytes: number): Written {
  if (typeof payload === 'string') return encodeText(payload, maxBytes);
  if (Buffer.isBuffer(payload) && !isUtf8(payload)) return Buffer.from(payload);
  const json = stringifyJson(payload, maxBytes);
  if (!/^-?\d/.test(json) || decodeText(json) !== json) return json;
  throw invalidPayload(
    'A number this large would arrive as text, where it is a whole message or job. Put it in an object.',
  );
}

/** A string goes bare, unless it would read back as something else. */
export function encodeText(text: string, maxBytes: number): string {
  return text.isWellFormed() && decodeText(text) === text ? text : stringifyJson(text, maxBytes);
}

function decodeText(text: string): unknown {
  if (!text.startsWith('{') && !/^\s*([{["]|true|false|null)/.test(text)) {
    const number = Number(text);
    return String(number) === text && Math.abs(number) <= Number.MAX_SAFE_INTEGER ? number : text;
  }
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}
