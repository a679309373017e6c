import { chance } from '../../random.js';
import type { Layout } from '../redis-view.js';

export const ORDERED_STREAM = 'accounts';
export const QUEUE = 'queue:emails';

/** One way for a task to reach its handler. Ledgers name it by a number: here, its index in `LANES`. */
export interface Lane extends Layout {
  readonly label: string;
  readonly deadLetters: string;
}

export const ORDERED = 0;
export const QUEUED = 1;
export const LANES = [
  {
    label: 'ordered',
    stream: ORDERED_STREAM,
    groups: ['posting'],
    deadLetters: `{${ORDERED_STREAM}}:dlq`,
  },
  { label: 'queue', stream: `{${QUEUE}}:jobs`, groups: [QUEUE], deadLetters: `{${QUEUE}}:dlq` },
] as const satisfies Lane[];

/** Few enough that a retry or a fault leaves a line behind a key. */
const KEYS = 32;

export interface Task {
  readonly message: number;
  readonly key: string;
  readonly nature: 'hopeless' | 'flaky' | 'sound';
}

export function taskOf(seed: number, message: number): Task {
  const draw = chance(seed, message, 10);
  return {
    message,
    key: `account-${Math.floor(chance(seed, message, 11) * KEYS)}`,
    nature: draw < 0.01 ? 'hopeless' : draw < 0.1 ? 'flaky' : 'sound',
  };
}
