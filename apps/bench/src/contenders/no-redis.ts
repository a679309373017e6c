import { orderOf } from '../order.js';
import { inParallel } from '../trial/in-parallel.js';
import {
  type Closable,
  type Contender,
  type Handler,
  nothingToAcknowledge,
  type Setup,
} from './contender.js';

const nothing = (): Promise<void> => Promise.resolve();

/** The ceiling for a slow handler: the same calls at the same concurrency, from memory. */
export const noRedis: Contender = {
  sender: () =>
    Promise.resolve({ send: nothing, unacknowledged: nothingToAcknowledge, close: nothing }),

  async receiver({ count, settings }: Setup, handle: Handler): Promise<Closable> {
    const run = (id: number): Promise<void> => handle(orderOf(id));
    const ended = inParallel(count, settings.concurrency ?? 1, run);
    return { close: () => ended };
  },
};
