import type { IncomingMessage } from 'node:http';
import { invalidOption } from '../options/checks.js';
import { isRecord } from '../wire/record.js';

const MAX_BODY_BYTES = 2 ** 20;

export function queryOf({ url = '' }: IncomingMessage): Record<string, string> {
  return Object.fromEntries(new URLSearchParams(url.replace(/^[^?]*/, '')));
}

/** The arguments that must stay out of access logs. `parsed` is the body, if the app has read it already. */
export async function bodyOf(request: IncomingMessage, parsed: unknown): Promise<object> {
  const body = request.readableEnded ? parsed : await read(request);
  if (isRecord(body)) return body;
  const members = parse(body?.toString() || '{}');
  if (isRecord(members)) return members;
  throw invalidOption('The body must be a JSON object.');
}

async function read(request: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes <= MAX_BODY_BYTES) chunks.push(chunk);
  }
  if (bytes > MAX_BODY_BYTES) throw invalidOption('The request is larger than 1 MiB.');
  return Buffer.concat(chunks);
}

/** The parser's own error would quote the text. */
function parse(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
