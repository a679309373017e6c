import { createHash } from 'node:crypto';
import { RedisMessagingError } from '../errors.js';
import { type Check, flag, invalidOption, mustBe } from '../options/checks.js';

/**
 * Consent to a call that would skip, repeat or destroy work. The `confirmation` of a
 * `ConfirmationRequiredError` agrees to the messages that the error counted. `true` agrees to
 * whatever there is when the call runs.
 */
export type Confirm = boolean | string;

export const HOW_TO_CONFIRM =
  'To do it, pass this error\'s "confirmation" as "confirm", or confirm: true.';

/** Nothing was done: the call would skip, repeat or destroy work. Repeat it with `confirm`. */
export class ConfirmationRequiredError extends RedisMessagingError {
  override readonly name: string = 'ConfirmationRequiredError';

  constructor(
    /** What would happen, as a sentence for a person. */
    readonly consequence: string,
    /** How many messages it would touch. */
    readonly messages: number,
    fix: string = HOW_TO_CONFIRM,
    /**
     * Pass this as `confirm`, and the call touches only what was counted. It works in any process,
     * for the same method, stream and options.
     */
    readonly confirmation: string = '',
    /** How many of those messages have steps to undo, or children that run. */
    readonly unsettled: number = 0,
    /**
     * How many further messages the call would leave alone, because they can't be undone or are
     * locked.
     */
    readonly spared: number = 0,
  ) {
    super('CONFIRMATION_REQUIRED', `${consequence} ${fix}`);
  }
}

const CONFIRMATION = /^[\da-f]{12}(\.\d+(-\d+)?)*$/;

export const confirm: Check<Confirm> = (value, where) => {
  if (typeof value === 'string' && CONFIRMATION.test(value)) return value;
  try {
    return flag(value, where);
  } catch {
    throw mustBe('true, false or the "confirmation" of a ConfirmationRequiredError', value, where);
  }
};

/**
 * The request for confirmation that one call makes. A confirmation holds the ids and counts that
 * bound what was counted, so any process can act on it. It also holds a hash that ties those bounds
 * to the call and its arguments.
 */
export class Question {
  constructor(private readonly call: readonly unknown[]) {}

  ask(
    consequence: string,
    messages: number,
    bounds: readonly (string | number)[],
    { fix, unsettled, spared }: { fix?: string; unsettled?: number; spared?: number } = {},
  ): ConfirmationRequiredError {
    const confirmation = this.confirmationOf(bounds.map(String));
    return new ConfirmationRequiredError(
      consequence,
      messages,
      fix,
      confirmation,
      unsettled,
      spared,
    );
  }

  /**
   * Returns the bounds that were passed to `ask`. Throws if the confirmation is from another call.
   */
  boundsOf(confirmation: string): string[] {
    const bounds = confirmation.split('.').slice(1);
    if (confirmation === this.confirmationOf(bounds)) return bounds;
    throw invalidOption(
      '"confirm" holds the confirmation of another call. Repeat the call that asked, with the same stream and options. Nothing was changed.',
    );
  }

  private confirmationOf(bounds: readonly string[]): string {
    const hash = createHash('sha256').update(JSON.stringify([this.call, bounds]));
    return [hash.digest('hex').slice(0, 12), ...bounds].join('.');
  }
}
