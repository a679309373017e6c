import { type Checked, checkObject, wholeNumber } from '../options/checks.js';
import { type Duration, duration } from '../options/duration.js';
import type { OutboxStats } from '../outbox-hooks.js';

/** How far behind the outbox may be while the app counts as healthy. Each has no limit by default. */
export interface OutboxLimits {
  maxBacklog?: number | string;
  /** The age of the oldest row that waits. */
  maxAge?: Duration;
  maxSetAside?: number | string;
}

const CHECKS = {
  maxBacklog: wholeNumber(0),
  maxAge: duration,
  maxSetAside: wholeNumber(0),
} as const;

export type CheckedOutboxLimits = Checked<typeof CHECKS>;

export function outboxLimits(value: unknown, where: string): CheckedOutboxLimits {
  return checkObject(CHECKS, value, where);
}

export function passedOutboxLimits(
  { backlog, oldestAge, setAside }: OutboxStats,
  { maxBacklog = Infinity, maxAge = Infinity, maxSetAside = Infinity }: CheckedOutboxLimits,
): string[] {
  return [
    backlog > maxBacklog && `The outbox has a backlog of ${backlog}, over ${maxBacklog}.`,
    oldestAge > maxAge && `The outbox's oldest row has waited ${oldestAge} ms, over ${maxAge}.`,
    setAside > maxSetAside && `The outbox has ${setAside} row(s) set aside, over ${maxSetAside}.`,
  ].filter((problem) => problem !== false);
}
