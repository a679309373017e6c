import type { Delivery } from '../../store/delivery.js';
import type { Outcome } from '../execute/outcome.js';

/** About what Redis keeps beside a message that waits or has failed: its indexes, and any error. */
const RECORD_BYTES = 1500;

/**
 * About how many bytes an outcome adds to Redis. It is negative if the message ends, since retention
 * can then free its entry, and 0 if the message only goes on waiting.
 */
export function growthOf(delivery: Delivery, outcome: Outcome): number {
  switch (outcome.next) {
    case 'acknowledge':
    case 'expire': {
      const result = ('result' in outcome && outcome.result?.length) || 0;
      const hadRecord = !delivery.job || delivery.hasRun || delivery.isRedriven;
      return result - delivery.bytes - delivery.journal.length - (hadRecord ? RECORD_BYTES : 0);
    }
    case 'retry':
      return delivery.hasRun ? 0 : RECORD_BYTES;
    case 'suspend':
      return delivery.isRedriven ? 0 : delivery.bytes + RECORD_BYTES;
    case 'dead-letter':
      return delivery.bytes + RECORD_BYTES;
    default:
      return 0;
  }
}
