import type { QueueContract } from '../contracts/queue-contract.js';
import { sourceContract } from '../contracts/source-contract.js';
import type { Source } from '../contracts/source.js';
import type { AnyStream } from '../contracts/stream-contract.js';
import type { Runtime } from '../runtime.js';

/** The name or contract of a stream or a queue. */
export type AnySource = AnyStream | QueueContract<never, unknown>;

/** A bare name may be a stream's or a queue's, so Redis is asked which. */
export async function findSource(runtime: Runtime, source: AnySource): Promise<Source> {
  const given = runtime.sourceOf(sourceContract(source, 'RedisMessagingAdmin: the stream'));
  if (typeof source !== 'string') return given;

  const typeOf = async (key: string): Promise<string> =>
    String(await runtime.redis.call<string>(key, 'type', [key]));
  const queue = runtime.sourceOf({ kind: 'queue', name: source });
  const type = await typeOf(given.keys.stream);
  return type === 'list' || (type === 'none' && (await typeOf(queue.keys.stream)) === 'stream')
    ? queue
    : given;
}
