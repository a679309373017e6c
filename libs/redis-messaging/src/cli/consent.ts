import { type Confirm, ConfirmationRequiredError } from '../admin/confirmation.js';
import type { Invocation } from './command.js';
import { notFound } from './exit.js';

/** Resolves once the user has agreed to the consequence, by `--yes` or at a prompt. */
export async function consent(
  { flags, terminal }: Invocation,
  { consequence, messages }: Pick<ConfirmationRequiredError, 'consequence' | 'messages'>,
): Promise<void> {
  if (flags.yes) return;
  if (!terminal.canAsk)
    throw new ConfirmationRequiredError(consequence, messages, 'Pass --yes to do it.');
  if (!(await terminal.ask(`${consequence} Go ahead?`)))
    throw new ConfirmationRequiredError('Not confirmed.', messages, 'Nothing was changed.');
}

/**
 * Lets the admin say what a call would do, and repeats the call once the user agrees. Even after
 * `--yes` it passes the confirmation, so that the call touches only what was counted.
 */
export async function withConsent<Result>(
  invocation: Invocation,
  call: (confirm: Confirm) => Promise<Result>,
): Promise<Result> {
  let outcome = await call(false).catch(asRefusal);
  // The admin asks again where the count has grown while the prompt waited.
  while (outcome instanceof ConfirmationRequiredError) {
    await consent(invocation, outcome);
    outcome = await call(outcome.confirmation).catch(asRefusal);
  }
  return outcome;
}

/** For `.catch`. A question about no message only says why there is nothing to agree to. */
export function failIfNone(error: unknown): never {
  if (error instanceof ConfirmationRequiredError && error.messages === 0)
    throw notFound(`${error.consequence} Nothing was changed.`);
  throw error;
}

/** Turns the admin's refusal into a value, for `.catch`. */
export function asRefusal(error: unknown): ConfirmationRequiredError {
  if (error instanceof ConfirmationRequiredError) return error;
  throw error;
}
