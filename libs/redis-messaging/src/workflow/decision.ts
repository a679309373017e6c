import type { GivenUp } from '../consumer/execute/outcome.js';
import { keepsSteps, ownCodeOf } from '../errors.js';
import type { JobFailedError } from '../jobs/job-errors.js';
import type { HandlerSettings } from '../options/handler-options.js';
import type { Passes } from '../wire/journal-lines.js';

/** How far to undo a message that has failed for good, or `undefined` if nobody has decided to. */
export function passesOf(
  { reason, error }: GivenUp,
  onExhausted: HandlerSettings['onExhausted'],
): Passes | undefined {
  const code = ownCodeOf(error);
  if (code === 'UNRECOVERABLE') return keepsSteps(error) ? undefined : 'thrown';
  if (code === 'JOB_FAILED' && (error as JobFailedError).isDecided) return 'none';
  const isExhausted = reason === 'failed' && code !== 'STEPS_CHANGED';
  return isExhausted && onExhausted === 'undo' ? 'none' : undefined;
}
