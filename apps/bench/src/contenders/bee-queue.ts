import BeeQueue from 'bee-queue';
import type { Order } from '../order.js';
import type { Closable, Contender, Handler, Sender, Setup } from './contender.js';

/** With its events off, which is its fastest. */
function open({ host, port, name, settings }: Setup, isWorker: boolean): Promise<BeeQueue<Order>> {
  return new BeeQueue<Order>(name, {
    redis: { host, port },
    isWorker,
    getEvents: false,
    sendEvents: false,
    storeJobs: false,
    removeOnSuccess: settings.removeOnComplete === true,
  }).ready();
}

export const beeQueue: Contender = {
  async sender(setup: Setup): Promise<Sender> {
    const queue = await open(setup, false);
    return {
      send: (order: Order) => queue.createJob(order).save(),
      unacknowledged: async () => (await queue.checkHealth()).active,
      close: () => queue.close(),
    };
  },

  async receiver(setup: Setup, handle: Handler): Promise<Closable> {
    const queue = await open(setup, true);
    queue.process(setup.settings.concurrency ?? 1, (job: BeeQueue.Job<Order>) => handle(job.data));
    return { close: () => queue.close() };
  },
};
