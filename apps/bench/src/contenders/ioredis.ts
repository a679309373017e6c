import { Redis } from 'ioredis';
import type { Order } from '../order.js';
import {
  type Closable,
  type Contender,
  GROUP,
  type Handler,
  type Sender,
  type Setup,
} from './contender.js';
import { pending } from './pending.js';

type ReadReply = [stream: string, entries: [id: string, fields: [string, string]][]][];

/** What a careful person writes by hand: no retries, leases or recovery. */
export const ioredis: Contender = {
  async sender({ host, port, name, settings }: Setup): Promise<Sender> {
    const redis = new Redis({ host, port, enableAutoPipelining: settings.autoPipelining ?? false });
    await redis.ping();
    return {
      send: (order: Order) => redis.xadd(name, '*', 'payload', JSON.stringify(order)),
      unacknowledged: () => pending(redis, name),
      close: async () => redis.disconnect(),
    };
  },

  async receiver({ host, port, name }: Setup, handle: Handler): Promise<Closable> {
    const redis = new Redis({ host, port });
    await redis.xgroup('CREATE', name, GROUP, '0', 'MKSTREAM');
    const read = ['GROUP', GROUP, 'loop', 'COUNT', 256, 'BLOCK', 0, 'STREAMS', name, '>'] as const;
    const loop = async (): Promise<never> => {
      for (;;) {
        const [, entries] = ((await redis.xreadgroup(...read)) as ReadReply)[0]!;
        for (const [, fields] of entries) await handle(JSON.parse(fields[1]) as Order);
        await redis.xack(name, GROUP, ...entries.map(([id]) => id));
      }
    };
    let closed = false;
    const ended = loop().catch((error: unknown) => {
      if (!closed) throw error;
    });
    return {
      close(): Promise<void> {
        closed = true;
        redis.disconnect();
        return ended;
      },
    };
  },
};
