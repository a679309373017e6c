import type { Source } from '../contracts/source.js';
import { invalidMessage } from '../errors.js';
import { ADD_PART } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { WATCHERS } from '../wire/constants.generated.js';
import { inspectEntry } from '../wire/entry.js';
import type { RawEntry } from '../wire/fields.js';

/** Sends text to a request's caller while its handler runs. Await it, so that the reply comes after. */
export type SendPart = (text: string) => Promise<void>;

/** Reads who the caller is from the request's entry, so that a reply with no parts pays nothing for them. */
export async function partSenderFor(
  { redis, settings }: Runtime,
  { keys, contract }: Source,
  id: string,
): Promise<SendPart> {
  const [entry] = await redis.call<RawEntry[]>(keys.stream, 'xrange', [keys.stream, id, id]);
  const request = entry && inspectEntry(entry[1], contract, settings.maxMessageBytes).job?.request;
  const [, watcher, token] = /^([\da-f]+) (\d+)/.exec(request ?? '') ?? [];
  if (!watcher || !token) throw invalidMessage(`The entry ${id} has gone, or is no request.`);
  return (text) => redis.run(ADD_PART, [keys.changes(watcher)], [token, text, WATCHERS.LIFE_MS]);
}
