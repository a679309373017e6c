import type { Eventually } from '../async/eventually.js';
import { isOwnError, unrecoverable } from '../errors.js';
import type { StepRecord } from '../wire/step-record.js';

/** A step, a wait or a set of children, as one run calls it. */
export interface Checkpoint<T> {
  readonly name: string;
  readonly isWait: boolean;
  readonly undo?: ((step: StepRecord, key: string) => unknown) | undefined;
  /** Resolves once the journal has its outcome. */
  perform(): Promise<void> | undefined;
  /** What the handler gets of that outcome. */
  present(step: StepRecord): Eventually<T>;
}

/** No retry can fix a call with bad arguments. */
export function asMisuse(error: unknown): unknown {
  const isBadCall =
    isOwnError(error) && (error.code === 'INVALID_OPTION' || error.code === 'INVALID_PAYLOAD');
  return isBadCall ? unrecoverable(error.message) : error;
}
