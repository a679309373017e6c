import { RedisStreams } from 'nestjs-redis-messaging';
import type { Order } from '../order.js';
import { boot } from './boot.js';
import { type Contender, nothingToAcknowledge, type Sender, type Setup } from './contender.js';
import { streams } from './ours.js';

/** Each order becomes a yearly repeat, whose first tick is at least five months away. */
export const repeats: Contender = {
  ...streams,

  async sender(setup: Setup): Promise<Sender> {
    const app = await boot(setup);
    const producer = app.get(RedisStreams);
    const month = 1 + ((new Date().getUTCMonth() + 6) % 12);
    const schedule = { cron: `0 8 1 ${month} *`, timeZone: 'Europe/Berlin' };
    return {
      send: (order: Order) =>
        producer.repeat(setup.name, order, { name: `order:${order.id}`, ...schedule }),
      unacknowledged: nothingToAcknowledge,
      close: () => app.close(),
    };
  },
};
