import { chance } from '../../random.js';
import type { Layout } from '../redis-view.js';

export const STREAM = 'invoices';
export const GROUP = 'bookkeeping';
export const LAYOUT: Layout = { stream: STREAM, groups: [GROUP], deadLetters: `{${STREAM}}:dlq` };

/** `bookings` has no unique constraint, which would hide a repeat. */
export const TABLES = `
  CREATE TABLE invoices (number int PRIMARY KEY, series text NOT NULL);
  CREATE TABLE bookings (id serial, invoice int NOT NULL);`;

/** Odd, so that two producers take turns. */
export const MESSAGES_PER_SALE = 41;
/** A producer's tills work side by side, and each makes one sale after another. */
export const TILLS = 2;

/** One transaction of a producer. */
export interface Sale {
  readonly invoices: readonly number[];
  readonly till: number;
  /** The ms for which it stays open after its adds, while rows with later ids commit. */
  readonly lingers: number;
  readonly rollsBack: boolean;
}

export interface Invoice {
  readonly message: number;
}

/** A hopeless invoice is rejected on every run. The other troubles come on the first attempt. */
type Nature = 'hopeless' | 'overruns' | 'fails-before-commit' | 'fails-after-commit' | 'sound';

export function saleOf(seed: number, message: number): Sale {
  const length = 1 + Math.floor(chance(seed, message, 20) * 3);
  return {
    invoices: Array.from({ length }, (_, index) => message + index),
    till: Math.floor(chance(seed, message, 21) * TILLS),
    lingers: chance(seed, message, 22) < 0.1 ? 200 : 0,
    rollsBack: chance(seed, message, 23) < 0.1,
  };
}

const WAYS = ['added', 'submitted', 'repeated', 'cancelled'] as const;

/** All but an added invoice are jobs, with their number as their own id. */
export function wayOf(seed: number, invoice: number): (typeof WAYS)[number] {
  return WAYS[Math.floor(chance(seed, invoice, 25) * WAYS.length)]!;
}

export function natureOf(seed: number, invoice: number): Nature {
  const draw = chance(seed, invoice, 24);
  if (draw < 0.01) return 'hopeless';
  if (draw < 0.015) return 'overruns';
  if (draw < 0.06) return 'fails-before-commit';
  return draw < 0.16 ? 'fails-after-commit' : 'sound';
}
