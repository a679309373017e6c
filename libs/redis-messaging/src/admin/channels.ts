import type { Runtime } from '../runtime.js';
import { pairsOf } from '../wire/fields.js';
import { escapeGlob } from '../wire/keys.js';

/** A channel with subscribers. Redis doesn't list a channel that has only pattern subscriptions. */
export interface ChannelStats {
  readonly name: string;
  /**
   * The number of subscribed connections. A process counts once, however many observers it serves.
   * Pattern subscriptions don't count.
   */
  readonly subscribers: number;
}

const SENTINELS_CHANNEL = '__sentinel__:hello';

/** Sorted by name. Each node of a Cluster knows only its own subscribers. */
export async function listChannels(
  runtime: Runtime,
  pattern: string,
  limit: number,
  after: string,
): Promise<ChannelStats[]> {
  const { redis, pubsubServer } = runtime;
  const prefix = runtime.channelPrefixOf({});
  await pubsubServer.discover();
  const ask = <Reply>(args: string[]): Promise<Reply[]> =>
    Promise.all(
      pubsubServer.masters().map((master) => redis.try(() => master.call<Reply>('pubsub', args))),
    );

  const all = new Set(
    (await ask<string[]>(['CHANNELS', escapeGlob(prefix) + pattern])).flat().map(String),
  );
  const page = [...all]
    .filter((channel) => channel > prefix + after && channel !== SENTINELS_CHANNEL)
    .sort()
    .slice(0, limit);
  const counts = new Map(page.map((channel): [string, number] => [channel, 0]));
  for (const [channel, count] of pairsOf((await ask<unknown[]>(['NUMSUB', ...page])).flat())) {
    counts.set(String(channel), (counts.get(String(channel)) ?? 0) + Number(count));
  }
  return [...counts].map(([channel, subscribers]) => ({
    name: channel.slice(prefix.length),
    subscribers,
  }));
}
