import { invalidMessage } from '../errors.js';
import type { Runtime } from '../runtime.js';
import type { Headers } from '../wire/entry.js';
import type { StreamKeys } from '../wire/keys.js';
import { ADD_PART } from './scripts/add-part.js';

/** Holds the caller's watcher and the request's token there, where the caller takes parts. */
const REPLY_TO = 'reply-to';

export function withReplyAddress(
  headers: Headers | undefined,
  watcher: string,
  token: string,
): Headers {
  return { ...headers, [REPLY_TO]: `${watcher} ${token}` };
}

/** Sends text to a request's caller while its handler runs. Await it, so that the reply comes after. */
export async function sendPart(
  { redis }: Runtime,
  keys: StreamKeys,
  headers: Headers,
  text: string,
): Promise<void> {
  const [, watcher, token] = /^([\da-f]+) (\d+)$/.exec(headers[REPLY_TO] ?? '') ?? [];
  if (!watcher || !token) throw invalidMessage('Its caller does not take a reply in parts.');
  await redis.run(ADD_PART, [keys.changes(watcher)], [token, text]);
}
