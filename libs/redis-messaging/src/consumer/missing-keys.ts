import { performance } from 'node:perf_hooks';
import type { MissingKeyError } from '../errors.js';
import type { Report } from '../events.js';
import { LONGEST_KEY_DELAY_MS } from './execute/key-wait.js';
import type { Outcome } from './execute/outcome.js';

/**
 * A message that still lacks its key is retried within this time, so a longer quiet means that none
 * is waiting.
 */
const QUIET_MS = 1.5 * LONGEST_KEY_DELAY_MS;

/**
 * Reports messages that wait for an encryption key which this process lacks. The health check stays
 * up, since a restart would not supply the key, and other messages still run.
 */
export class MissingKeys {
  private keyId = '';
  private lastAt = -Infinity;

  constructor(
    private readonly label: string,
    private readonly report: Report,
  ) {}

  get problem(): string | undefined {
    if (performance.now() - this.lastAt > QUIET_MS) return undefined;
    return `messages wait for the encryption key "${this.keyId}", which a process lacks`;
  }

  noteOutcome(outcome: Outcome): void {
    if (outcome.next !== 'retry' || outcome.keyWaitSince === undefined) return;
    const isNew = this.problem === undefined;
    this.keyId = (outcome.error as MissingKeyError).keyId;
    this.lastAt = performance.now();
    if (!isNew) return;
    this.report({
      type: 'warning',
      message: `${this.label} got a message that is encrypted with the key "${this.keyId}", which is not in "encryption.keys". Such messages wait an hour for a process that has the key, and are then dead-lettered.`,
    });
  }
}
