import { Injectable, type Provider } from '@nestjs/common';
import { type MessageContext, RedisStreams, StreamHandler } from 'nestjs-redis-messaging';
import type { Order } from '../order.js';
import { childrenOf, type Receipt, receiptOf, receiptOfParent } from '../receipt.js';
import { boot } from './boot.js';
import {
  type Closable,
  type Contender,
  GROUP,
  type Handler,
  nothingToAcknowledge,
  parentsOf,
  type Sender,
  type Setup,
} from './contender.js';

const BY_GROUP = { group: GROUP };

async function caller(
  setup: Setup,
  call: (streams: RedisStreams, order: Order) => Promise<unknown>,
): Promise<Sender> {
  const app = await boot(setup);
  const streams = app.get(RedisStreams);
  return {
    send: (order: Order) => call(streams, order),
    unacknowledged: nothingToAcknowledge,
    close: () => app.close(),
  };
}

function answering({ name, settings: { concurrency } }: Setup, handle: Handler): Provider {
  @Injectable()
  class Till {
    @StreamHandler(name, { group: GROUP, concurrency })
    async answer(order: Order): Promise<Receipt> {
      await handle(order);
      return receiptOf(order);
    }
  }
  return Till;
}

export const requests: Contender = {
  sender: (setup: Setup) =>
    caller(setup, (streams, order) => streams.request(setup.name, order, BY_GROUP)),
  receiver: (setup: Setup, handle: Handler) => boot(setup, [answering(setup, handle)]),
};

export const submits: Contender = {
  async sender(setup: Setup): Promise<Sender> {
    // A job needs its group.
    await (await boot(setup, [answering(setup, () => Promise.resolve())])).close();
    return caller(setup, (streams, order) =>
      streams.submit(
        setup.name,
        order,
        setup.settings.ownIds ? { group: GROUP, id: order.id } : BY_GROUP,
      ),
    );
  },
  receiver: (setup: Setup, handle: Handler) => boot(setup, [answering(setup, handle)]),
};

function resultOf(outcome: PromiseSettledResult<unknown>): Receipt {
  if (outcome.status === 'rejected') throw outcome.reason;
  return outcome.value as Receipt;
}

export const children: Contender = {
  sender: (setup: Setup) =>
    caller(setup, async (streams, order) => {
      const job = await streams.submit(parentsOf(setup), order, BY_GROUP);
      return job.result();
    }),

  receiver(setup: Setup, handle: Handler): Promise<Closable> {
    const { concurrency } = setup.settings;
    @Injectable()
    class Parent {
      @StreamHandler(parentsOf(setup), { group: GROUP, concurrency, retries: 0 })
      async split(order: Order, ctx: MessageContext): Promise<Receipt> {
        const outcomes = await ctx.children('parts', setup.name, childrenOf(order), BY_GROUP);
        return receiptOfParent(order, outcomes.map(resultOf));
      }
    }
    return boot(setup, [Parent, answering(setup, handle)]);
  },
};
