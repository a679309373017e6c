import type { Redis, RedisOptions } from 'ioredis';
import { RedisMessagingError } from '../errors.js';
import { addressOf, safeMessageOf } from '../redis/client-options.js';
import { Link } from '../redis/link.js';
import { asRead } from '../wire/entry.js';
import type { RawEntry } from '../wire/fields.js';
import { escapeGlob } from '../wire/keys.js';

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

  /** How many members of a sorted set of times are due, or are not, on Redis's clock plus `skew`. */
  count(key: string, skew: number, which: 'due' | 'later'): Promise<number> {
    return this.use(async (redis) => {
      const now = (await timeOn(redis)) + skew;
      return which === 'due'
        ? redis.zcount(key, '-inf', now)
        : redis.zcount(key, `(${now}`, '+inf');
    });
  }

  /** The ms until the first member of any such set has fallen due. */
  nextDueIn(keys: readonly string[], skew: number): Promise<number> {
    return this.use(async (redis) => {
      const firsts = await Promise.all(
        keys.map((key) => redis.zrange(key, '0', '0', 'WITHSCORES')),
      );
      const due = Math.min(...firsts.map(([, time]) => Number(time) || Infinity));
      return Math.max(due + 1 - (await timeOn(redis)) - skew, 0);
    });
  }

  /** Takes `ms` off the lives of signals, ended jobs and dedupe keys. */
  age(prefix: string, ms: number): Promise<void> {
    return this.eachPage(prefix, (redis, keys) =>
      Promise.all(
        keys
          .filter((key) => /}.*:(signal|job|dedupe):/s.test(String(key)))
          .map(async (key) => {
            const life = await redis.pttl(key);
            if (life > 0) await redis.pexpire(key, life - ms);
          }),
      ),
    );
  }

  removeKeys(prefix: string): Promise<void> {
    return this.eachPage(prefix, (redis, keys) => redis.unlink(keys));
  }

  async close(): Promise<void> {
    const link = await this.link?.catch(() => undefined);
    await link?.close();
  }

  /** A stream's key starts with the prefix, and those beside it with a brace and then the prefix. */
  private eachPage(
    prefix: string,
    visit: (redis: Redis, keys: Buffer[]) => Promise<unknown>,
  ): Promise<void> {
    return this.use(async (redis) => {
      for (const start of prefix === '' ? [''] : [prefix, `{${prefix}`]) {
        const pages = redis.scanBufferStream({ match: `${escapeGlob(start)}*`, count: 1000 });
        for await (const keys of pages as AsyncIterable<Buffer[]>) {
          if (keys.length > 0) await visit(redis, keys);
        }
      }
    });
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

async function timeOn(redis: Redis): Promise<number> {
  const [seconds, micros] = await redis.time();
  return Number(seconds) * 1000 + Math.floor(Number(micros) / 1000);
}
