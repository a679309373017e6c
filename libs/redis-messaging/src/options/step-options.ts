import { callable, type Checked, checkObject, invalidOption, wholeNumber } from './checks.js';
import { backoff, timeoutOption } from './handler-options.js';

/** Each failure adds to the message's journal. */
const MAX_RETRIES = 1000;

const STEP_CHECKS = {
  undo: callable,
  retries: wholeNumber(0, MAX_RETRIES),
  backoff,
  timeout: (value: unknown, where: string): number | undefined => {
    const ms = timeoutOption(value, where);
    return ms === Infinity ? undefined : ms;
  },
} as const;

export type CheckedStepOptions = Checked<typeof STEP_CHECKS>;

export function checkStepOptions(value: unknown): CheckedStepOptions {
  const options = checkObject(STEP_CHECKS, value, 'ctx.step');
  if (options.backoff === undefined || options.retries !== undefined) return options;
  throw invalidOption('ctx.step: "backoff" is for a step with its own "retries". Set both.');
}
