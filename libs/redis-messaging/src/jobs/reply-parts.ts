import type { Source } from '../contracts/source.js';
import { invalidMessage } from '../errors.js';
import { ADD_PART } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { WATCHERS } from '../wire/constants.generated.js';
import { JOB_REQUEST } from '../wire/entry.js';
import { type RawEntry, valueIn } from '../wire/fields.js';

const MAX_UNREAD_MIB = 32;

/** Sends text to a request's caller while its handler runs. Await it, so that the reply comes after. */
export type SendPart = (text: string) => Promise<void>;

/** Reads who the caller is from the request's entry, so that a reply with no parts pays nothing for them. */
export async function partSenderFor(
  runtime: Runtime,
  { keys }: Source,
  id: string,
): Promise<SendPart> {
  const { redis } = runtime;
  const [entry] = await redis.call<RawEntry[]>(keys.stream, 'xrange', [keys.stream, id, id]);
  const request = entry && valueIn(entry[1], JOB_REQUEST);
  const [, watcher, token] = /^([\da-f]+) (\d+)/.exec(request ?? '') ?? [];
  if (!watcher || !token) throw invalidMessage(`The entry ${id} has gone, or is no request.`);
  const cipher = runtime.cipherOf(keys);
  return async (text) => {
    const args = [token, cipher.encrypt(text), WATCHERS.LIFE_MS, MAX_UNREAD_MIB * 2 ** 20];
    if (await redis.run<number>(ADD_PART, [keys.changes(watcher)], args)) return;
    throw invalidMessage(
      `The reply was stopped, since its caller has ${MAX_UNREAD_MIB} MiB of replies unread. The caller has gone or is blocked.`,
    );
  };
}
