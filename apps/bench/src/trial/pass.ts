import type { Redis } from 'ioredis';
import type { Closable, Handler, Sender } from '../contenders/contender.js';
import type { Trial } from './trial.js';

/** One pass of a trial: the warm-up, or the measured one. */
export interface Pass {
  trial: Trial;
  count: number;
  isWarmUp: boolean;
  redis: Redis;
  sender: Sender;
  receive: (handle: Handler) => Promise<Closable>;
}
