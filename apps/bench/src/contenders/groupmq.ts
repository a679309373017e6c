import { Queue, Worker } from 'groupmq';
import { Redis } from 'ioredis';
import type { Order } from '../order.js';
import type { Closable, Contender, Handler, Sender, Setup } from './contender.js';

function open({ host, port, name, settings }: Setup): Queue<Order> {
  const enableAutoPipelining = settings.autoPipelining ?? false;
  const redis = new Redis({ host, port, enableAutoPipelining, maxRetriesPerRequest: null });
  return new Queue<Order>({ redis, namespace: name, keepCompleted: 0 });
}

/** Each user's orders are a group, whose jobs run one at a time and in order. */
export const groupmq: Contender = {
  async sender(setup: Setup): Promise<Sender> {
    const queue = open(setup);
    return {
      send: (order: Order) => queue.add({ groupId: order.userId, data: order }),
      unacknowledged: () => queue.getActiveCount(),
      close: () => queue.close(),
    };
  },

  async receiver(setup: Setup, handle: Handler): Promise<Closable> {
    const queue = open(setup);
    const { concurrency } = setup.settings;
    const worker = new Worker<Order>({ queue, concurrency, handler: ({ data }) => handle(data) });
    return {
      async close(): Promise<void> {
        await worker.close();
        await queue.close();
      },
    };
  },
};
