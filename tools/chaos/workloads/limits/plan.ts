import { chance } from '../../random.js';
import { type Lane, LANES, type Task, taskOf } from '../tasks/plan.js';

/** A call is a task in a lane of its own, which ledgers number after the others. */
export const LIMITED: number = LANES.length;
export const LANE = {
  label: 'limits',
  stream: 'calls',
  groups: ['calling'],
  deadLetters: '{calls}:dlq',
} as const satisfies Lane;

export const GLOBAL_CONCURRENCY = 4;
export const PER_KEY = { concurrency: 2, rateLimit: { max: 8, per: 400 } } as const;

const KEYS = 5;
const PRIORITIES = ['high', 'normal', 'low'] as const;

/** Bursts make the limits bind. The mean load is far below them, so a fault's backlog soon drains. */
const MESSAGES_PER_BURST = 4000;
const BURST = 32;
/** The share of a burst that goes to one key, a different one each time. */
const BUSY_KEY_SHARE = 0.5;
/** Between the bursts, so that a fault finds slots taken. Odd, so that two producers take turns. */
const MESSAGES_PER_CALL = 101;

export interface Call extends Task {
  readonly priority: (typeof PRIORITIES)[number];
}

function isInBurst(message: number): boolean {
  return message % MESSAGES_PER_BURST < BURST;
}

export function hasCall(message: number): boolean {
  return isInBurst(message) || message % MESSAGES_PER_CALL === 0;
}

export function callOf(seed: number, message: number): Call {
  const isForBusyKey = isInBurst(message) && chance(seed, message, 60) < BUSY_KEY_SHARE;
  const tenant = isForBusyKey ? message / MESSAGES_PER_BURST : chance(seed, message, 61) * KEYS;
  return {
    ...taskOf(seed, message),
    key: `tenant-${Math.floor(tenant) % KEYS}`,
    priority: PRIORITIES[Math.floor(chance(seed, message, 62) * PRIORITIES.length)]!,
  };
}
