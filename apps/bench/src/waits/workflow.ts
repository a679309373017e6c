import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import {
  defineSignal,
  type MessageContext,
  RedisMessagingAdmin,
  RedisStreams,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { boot } from '../contenders/boot.js';
import { type Closable, GROUP, type Setup } from '../contenders/contender.js';
import { type Order, orderOf } from '../order.js';

const POLL_MS = 10;

/** An app whose handler waits for a signal for each order. */
export interface Workflow extends Closable {
  add(id: number): Promise<unknown>;
  signal(id: number): Promise<unknown>;
  readonly admin: RedisMessagingAdmin;
  /** Resolves once this many messages are suspended, and no other is left to run. */
  untilSuspended(count: number): Promise<void>;
}

/** `wait` resolves once the order's own signal has come. */
export type Fulfill = (
  order: Order,
  ctx: MessageContext,
  wait: () => Promise<void>,
) => Promise<void>;

export async function startWorkflow(setup: Setup, fulfill: Fulfill): Promise<Workflow> {
  const { name, settings } = setup;
  const Packed = defineSignal<{ id: number }>(name, 'packed');
  @Injectable()
  class Fulfillment {
    @StreamHandler(name, { group: GROUP, concurrency: settings.concurrency })
    fulfill(order: Order, ctx: MessageContext): Promise<void> {
      return fulfill(order, ctx, async () => {
        const parcel = await ctx.waitFor('packed', Packed.for(order.id), { timeout: '3d' });
        if (parcel?.id !== order.id) throw new Error(`Order ${order.id} woke without its signal.`);
      });
    }
  }
  const app = await boot(setup, [Fulfillment]);
  const streams = app.get(RedisStreams);
  const admin = app.get(RedisMessagingAdmin);
  return {
    admin,
    add: (id: number) => streams.add(name, orderOf(id)),
    signal: (id: number) => streams.signal(Packed.for(id), { id }),
    async untilSuspended(count: number): Promise<void> {
      for (;;) {
        const { lag, pending, suspended } = (await admin.stats(name)).groups[0]!;
        if (suspended === count && lag + pending === 0) return;
        await sleep(POLL_MS);
      }
    },
    close: () => app.close(),
  };
}
