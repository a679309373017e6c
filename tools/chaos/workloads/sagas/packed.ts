import {
  defineSignal,
  type SignalContract,
} from '../../../../libs/redis-messaging/src/contracts/signal-contract.js';
import { STREAM } from './plan.js';

/** Its id and its payload are both the order's number. */
export const Packed: SignalContract<number> = defineSignal<number>(STREAM, 'packed');
