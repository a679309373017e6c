import { defineSignal, RetryLaterError } from 'nestjs-redis-messaging';
import type { App } from '../support/app.js';
import { decline, range, streamHandler } from '../support/handlers.js';
import type { Scenario } from '../support/scenario.js';
import { until } from '../support/until.js';

const Packed = defineSignal('orders', 'packed');

/** A shop with something to see in every view. Its streams have a prefix of their own. */
export function badDay(t: Scenario) {
  const handlers = [
    streamHandler('orders', { group: 'analytics' }),
    streamHandler('orders', { group: 'billing', retries: 0 }, ({ order }) => {
      if (order % 2 === 1) return;
      throw new Error(`Card declined for order ${order}`, {
        cause: new Error('insufficient funds'),
      });
    }),
    streamHandler('orders', { group: 'fulfillment' }, async ({ order }, ctx) => {
      if (order !== 8412) return;
      await ctx.step('reserve', () => ({ shelf: 'B7' }), { undo: () => {} });
      await ctx.children('labels', 'labels', ['box 1', 'box 2'], { group: 'printer' });
      await ctx.progress({ labelled: 2 });
      await ctx.waitFor('packed', Packed.for(order), { timeout: '3d' });
    }),
    streamHandler('labels', { group: 'printer' }),
    streamHandler('mail', { group: 'sender', backoff: '1h' }, ({ to }) => {
      throw to === 'ada' ? new RetryLaterError('2h') : new Error('The mail server answered 503');
    }),
    streamHandler(
      'payments',
      { group: 'fraud-check', retries: 0, ordered: { onDeadLetter: 'hold' } },
      decline,
    ),
    streamHandler('payments', { group: 'ledger' }),
  ];

  /** Resolves to the id of order 8412, which waits for its signal. */
  async function begin({ streams, admin }: App): Promise<string> {
    const order = (n: number) => ({
      order: 8400 + n,
      customer: `customer-${n % 7}`,
      total: 20 + n,
    });
    const { id } = await streams.submit('orders', order(12), {
      group: 'fulfillment',
      key: 'ada',
      headers: { tenant: 'acme' },
    });
    await Promise.all([
      ...range(60).map((n) => streams.add('orders', order(n + 20))),
      ...range(9).map((n) => streams.add('mail', { to: `reader-${n}` }, { key: 'newsletter' })),
      streams.add('mail', { to: 'ada' }, { key: 'password-reset' }),
      streams.add('payments', { payment: 1 }, { key: 'ada' }),
      streams.schedule('orders', { order: 8413, review: 8412 }, { delay: '2d' }),
      streams.schedule('orders', { order: 8415 }, { debounceKey: 'cart-7', delay: '1h' }),
      streams.repeat(
        'orders',
        { order: 1 },
        { name: 'restock', cron: '0 6 1 1 *', timeZone: 'Europe/Paris' },
      ),
    ]);
    await until(async () => {
      const { totals } = await admin.triage();
      const isWaiting = (await admin.message('orders', id))?.groups.some(
        ({ waitsFor }) => waitsFor[0],
      );
      return (
        isWaiting && totals.deadLetters === 32 && totals.groups.stuck && totals.groups.failing > 1
      );
    });
    return id;
  }

  return { handlers, module: { prefix: `${t.id}:`, lease: 3000, shutdownTimeout: 100 }, begin };
}

/** Each view, with a text that shows once it has loaded on that day. */
export function viewsOf(id: string): [name: string, place: Record<string, string>, text: string][] {
  return [
    ['overview', {}, 'Commonest error'],
    ['groups', { stream: 'orders' }, 'Last heard'],
    ['find', { stream: 'orders', tab: 'find', term: '8412' }, 'The search is complete'],
    ['letters', { stream: 'orders', tab: 'letters' }, 'Next page'],
    ['pending', { stream: 'mail', tab: 'pending' }, 'Postponed'],
    ['suspended', { stream: 'orders', tab: 'suspended' }, 'packed for 8412'],
    ['keys', { stream: 'mail', tab: 'keys' }, 'newsletter'],
    ['upcoming', { stream: 'orders', tab: 'upcoming' }, 'restock'],
    ['entries', { stream: 'orders', tab: 'entries' }, '"order":8479'],
    ['message', { stream: 'orders', message: id, group: 'fulfillment' }, 'It waits for the signal'],
    ['find anywhere', { view: 'find', term: 'ada' }, 'The search is complete'],
    ['all upcoming', { view: 'upcoming' }, 'restock'],
    ['channels', { view: 'channels' }, 'No channel has a subscriber'],
    ['mistyped', { stream: 'ordres' }, 'There is no stream'],
  ];
}
