// The contracts and handlers of one app, which both the old release and the current code run.
import { defineSignal, defineStream, Repeat, StreamHandler } from 'nestjs-redis-messaging';
import { Inbox } from 'nestjs-redis-messaging/postgres';

export const GROUP = { group: 'shop' };
export const Edits = defineStream('edits', { types: ['renamed', 'moved'] });

export function packed(stream, name) {
  return defineSignal(stream, 'packed').for(name);
}

/**
 * A provider with every handler. `perform(name, action, details)` stands for each side effect, and
 * a message's payload says what else it does between its charge and its shipment.
 */
export function shop(pool, perform) {
  class Shop {
    constructor(inbox) {
      this.inbox = inbox;
    }

    async handle(stream, { name, sleep, timeout, children, isBooked }, ctx) {
      const effect = (action, stepKey, given) => {
        const { id, key, headers, type } = ctx;
        return perform(name, action, { id, key, headers, type, stepKey, given });
      };
      const undoable = (step, undo) =>
        ctx.step(step, (key) => effect(step, key).then(() => ({ key, note: 'é "😀"\n' })), {
          undo: (result, key) => effect(undo, key, result),
        });

      await undoable('reserve', 'release');
      const given = { charge: await undoable('charge', 'refund') };
      await ctx.progress('charged');
      if (sleep) await ctx.sleep('rest', sleep);
      if (timeout) given.parcel = await ctx.waitFor('packed', packed(stream, name), { timeout });
      if (children) given.parts = await ctx.children('parts', 'parts', children, GROUP);
      if (isBooked) given.booking = await this.book(ctx, () => effect('book').then(() => ctx.id));
      await ctx.step('ship', (key) => effect('ship', key, given));
      return `${name} has shipped`;
    }

    async book(ctx, write) {
      const tx = await pool.connect();
      try {
        await tx.query('BEGIN');
        return await this.inbox.once(tx, ctx, 'sale', write);
      } finally {
        await tx.query('COMMIT');
        tx.release();
      }
    }
  }
  Reflect.defineMetadata('design:paramtypes', [Inbox], Shop);

  const declare = (name, decorator, method) => {
    Shop.prototype[name] = method;
    decorator(Shop.prototype, name, Object.getOwnPropertyDescriptor(Shop.prototype, name));
  };
  const streams = {
    orders: { concurrency: 20 },
    parts: { concurrency: 5 },
    ledger: { concurrency: 5, ordered: { onDeadLetter: 'hold' } },
    mail: { priorities: true, perKey: { concurrency: 1 } },
    reminders: {},
  };
  for (const [stream, options] of Object.entries(streams)) {
    const decorator = StreamHandler(stream, { ...GROUP, retries: 3, backoff: '1h', ...options });
    declare(stream, decorator, function (payload, ctx) {
      return this.handle(stream, payload, ctx);
    });
  }
  declare('edits', StreamHandler(Edits, GROUP), function (payload, ctx) {
    return this.handle('edits', payload, ctx);
  });
  const repeats = { report: { every: '90m' }, hourly: { cron: '@hourly' }, sweep: { every: '2s' } };
  for (const [name, schedule] of Object.entries(repeats)) {
    declare(name, Repeat(name, schedule), ({ dueAt }, ctx) =>
      ctx.step('tick', (stepKey) =>
        perform(name, 'tick', { id: ctx.id, stepKey, given: dueAt.toISOString() }),
      ),
    );
  }
  return Shop;
}
