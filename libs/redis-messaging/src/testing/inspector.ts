import type { Redis, RedisOptions } from 'ioredis';
import { RedisMessagingError } from '../errors.js';
import { addressOf, safeMessageOf } from '../redis/client-options.js';
import { Link } from '../redis/link.js';
import { asRead } from '../wire/entry.js';
import type { RawEntry } from '../wire/fields.js';
import { escapeGlob, scheduleIndexKey } from '../wire/keys.js';

/** The test's own connection to Redis, which outlives the apps. */
export class Inspector {
  private link: Promise<Link> | undefined;

  constructor(private readonly options: RedisOptions) {}

  async ping(): Promise<void> {
    await this.use((redis) => redis.ping());
  }

  entriesOf(key: string): Promise<RawEntry[]> {
    return this.use(async (redis) =>
      (await redis.xrangeBuffer(key, '-', '+')).map(([id, fields]) => [String(id), asRead(fields)]),
    );
  }

  /** How many scheduled messages are due on Redis's clock, and have yet to enter their stream. */
  countDue(prefix: string): Promise<number> {
    return this.use(async (redis) => {
      const [seconds, micros] = await redis.time();
      const now = Number(seconds) * 1000 + Number(micros) / 1000;
      return redis.zcount(scheduleIndexKey(prefix), '-inf', now);
    });
  }

  /** A stream's key starts with the prefix, and those beside it with a brace and then the prefix. */
  removeKeys(prefix: string): Promise<void> {
    return this.use(async (redis) => {
      for (const start of [prefix, `{${prefix}`]) {
        const pages = redis.scanBufferStream({ match: `${escapeGlob(start)}*`, count: 1000 });
        for await (const keys of pages as AsyncIterable<Buffer[]>) {
          if (keys.length > 0) await redis.unlink(keys);
        }
      }
    });
  }

  async close(): Promise<void> {
    const link = await this.link?.catch(() => undefined);
    await link?.close();
  }

  private async use<Result>(work: (redis: Redis) => Promise<Result>): Promise<Result> {
    try {
      const { client } = await (this.link ??= this.connect());
      return await work(client);
    } catch (error) {
      throw new RedisMessagingError(
        'REDIS_UNAVAILABLE',
        `TestMessaging can't use Redis at ${addressOf({ options: this.options })}: ${safeMessageOf(error, this.options)}`,
      );
    }
  }

  private async connect(): Promise<Link> {
    const link = new Link(this.options);
    if (await link.open()) {
      void link.ended.then(() => (this.link = undefined));
      return link;
    }
    await link.close();
    this.link = undefined;
    throw new Error(link.cause);
  }
}
