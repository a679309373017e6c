import {
  callable,
  type Checked,
  checkObject,
  invalidOption,
  literal,
  mustBe,
  wholeNumber,
} from './checks.js';
import { backoff, timeoutOption } from './handler-options.js';

/** Each failure adds to the message's journal. */
const MAX_RETRIES = 1000;
/** The journal repeats a step's name in each line about it. */
const LONGEST_NAME = 10_000;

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

/** The name of a step or a wait. */
export function stepName(value: unknown, where: string): string {
  if (typeof value !== 'string' || value.length <= LONGEST_NAME) return literal(value, where);
  throw mustBe(`at most ${LONGEST_NAME} characters long`, value, where);
}
