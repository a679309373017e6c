import { type ConnectionOptions, type Job, Queue, Worker } from 'bullmq';
import type { Order } from '../order.js';
import type { Closable, Contender, Handler, Sender, Setup } from './contender.js';

export const connectionOf = ({ host, port, settings }: Setup): ConnectionOptions => ({
  host,
  port,
  enableAutoPipelining: settings.autoPipelining ?? false,
});

export const bullmq: Contender = {
  async sender(setup: Setup): Promise<Sender> {
    const { name, settings } = setup;
    const queue = new Queue<Order>(name, {
      connection: connectionOf(setup),
      defaultJobOptions: settings.removeOnComplete ? { removeOnComplete: true } : {},
    });
    await queue.waitUntilReady();
    return {
      send: (order: Order) =>
        queue.add(
          'order',
          order,
          settings.priorities ? { priority: 1 + (order.id % 3) } : undefined,
        ),
      unacknowledged: () => queue.getActiveCount(),
      close: () => queue.close(),
    };
  },

  async receiver(setup: Setup, handle: Handler): Promise<Closable> {
    const { name, settings } = setup;
    const { steps = 0 } = settings;
    const inSteps = async (job: Job<Order & { step?: number }>): Promise<void> => {
      for (let step = 1; step <= steps; step++) await job.updateData({ ...job.data, step });
      return handle(job.data);
    };
    const worker = new Worker<Order>(name, steps ? inSteps : (job) => handle(job.data), {
      connection: connectionOf(setup),
      concurrency: settings.concurrency ?? 1,
    });
    await worker.waitUntilReady();
    return worker;
  },
};
