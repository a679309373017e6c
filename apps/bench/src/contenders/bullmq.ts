import { type Job, Queue, Worker } from 'bullmq';
import type { Order } from '../order.js';
import type { Closable, Contender, Handler, Sender, Setup } from './contender.js';

export const bullmq: Contender = {
  async sender({ host, port, name, settings }: Setup): Promise<Sender> {
    const queue = new Queue<Order>(name, {
      connection: { host, port, enableAutoPipelining: settings.autoPipelining ?? false },
      defaultJobOptions: settings.removeOnComplete ? { removeOnComplete: true } : {},
    });
    await queue.waitUntilReady();
    return {
      send: (order: Order) => queue.add('order', order),
      unacknowledged: () => queue.getActiveCount(),
      close: () => queue.close(),
    };
  },

  async receiver({ host, port, name, settings }: Setup, handle: Handler): Promise<Closable> {
    const { steps = 0 } = settings;
    const inSteps = async (job: Job<Order & { step?: number }>): Promise<void> => {
      for (let step = 1; step <= steps; step++) await job.updateData({ ...job.data, step });
      return handle(job.data);
    };
    const worker = new Worker<Order>(name, steps ? inSteps : (job) => handle(job.data), {
      connection: { host, port, enableAutoPipelining: settings.autoPipelining ?? false },
      concurrency: settings.concurrency ?? 1,
    });
    await worker.waitUntilReady();
    return worker;
  },
};
