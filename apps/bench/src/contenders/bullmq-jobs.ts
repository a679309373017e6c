import { FlowProducer, type Job, Queue, QueueEvents, Worker } from 'bullmq';
import type { Order } from '../order.js';
import { childrenOf, type Receipt, receiptOf, receiptOfParent } from '../receipt.js';
import { connectionOf } from './bullmq.js';
import {
  type Closable,
  type Contender,
  type Handler,
  nothingToAcknowledge,
  parentsOf,
  type Sender,
  type Setup,
} from './contender.js';

async function eventsOf(setup: Setup, name: string): Promise<QueueEvents> {
  // From the start, since the first job can finish before the first read.
  const events = new QueueEvents(name, { connection: connectionOf(setup), lastEventId: '0-0' });
  await events.waitUntilReady();
  return events;
}

async function workerOf(
  setup: Setup,
  name: string,
  run: (job: Job<Order>) => Promise<Receipt>,
): Promise<Closable> {
  const { concurrency } = setup.settings;
  const worker = new Worker(name, run, { connection: connectionOf(setup), concurrency });
  await worker.waitUntilReady();
  return worker;
}

const answering = (setup: Setup, handle: Handler): Promise<Closable> =>
  workerOf(setup, setup.name, async ({ data }) => {
    await handle(data);
    return receiptOf(data);
  });

async function closeAll(...parts: Closable[]): Promise<void> {
  await Promise.all(parts.map((part) => part.close()));
}

export const bullmqRequests: Contender = {
  async sender(setup: Setup): Promise<Sender> {
    const queue = new Queue<Order>(setup.name, {
      connection: connectionOf(setup),
      defaultJobOptions: { removeOnComplete: setup.settings.removeOnComplete },
    });
    // Each caller that waits adds a listener.
    queue.setMaxListeners(0);
    await queue.waitUntilReady();
    const events = await eventsOf(setup, setup.name);
    return {
      send: async (order: Order) => (await queue.add('order', order)).waitUntilFinished(events),
      unacknowledged: nothingToAcknowledge,
      close: () => closeAll(queue, events),
    };
  },

  receiver: answering,
};

export const bullmqFlows: Contender = {
  async sender(setup: Setup): Promise<Sender> {
    const flows = new FlowProducer({ connection: connectionOf(setup) });
    await flows.waitUntilReady();
    const events = await eventsOf(setup, parentsOf(setup));
    const opts = { removeOnComplete: setup.settings.removeOnComplete };
    return {
      async send(order: Order): Promise<unknown> {
        const { job } = await flows.add({
          name: 'order',
          queueName: parentsOf(setup),
          data: order,
          children: childrenOf(order).map((data) => ({
            name: 'part',
            queueName: setup.name,
            data,
            opts,
          })),
        });
        return job.waitUntilFinished(events);
      },
      unacknowledged: nothingToAcknowledge,
      close: () => closeAll(flows, events),
    };
  },

  async receiver(setup: Setup, handle: Handler): Promise<Closable> {
    const children = await answering(setup, handle);
    const parents = await workerOf(setup, parentsOf(setup), async (job) =>
      receiptOfParent(job.data, Object.values(await job.getChildrenValues<Receipt>())),
    );
    return { close: () => closeAll(children, parents) };
  },
};
