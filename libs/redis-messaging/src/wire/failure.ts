import { isKeyWait, RedisMessagingError } from '../errors.js';
import { causeOf } from './error-cause.js';
import { outlineMessage, outlineThrown } from './outline.js';
import { isRecord } from './record.js';
import { excerpt } from './redact.js';

/** An error, as a dead letter stores it. The credentials of any URL in it are hidden. */
export interface Failure {
  readonly name: string;
  readonly message: string;
  /** What else the error says about why: its code, an HTTP status, and the errors behind it. */
  readonly cause?: string | undefined;
  readonly stack?: string | undefined;
}

/** Describes whatever was thrown, `undefined` and circular objects too, in bounded text. */
export function describeFailure(thrown: unknown): Failure {
  try {
    const error = Object(thrown) as Partial<Record<keyof Failure, unknown>>;
    const { name, message, stack } = error;
    // Dead letters are grouped by the text before "stack", so the order of these counts.
    return {
      name: typeof name === 'string' ? excerpt(name, 200) : 'Error',
      message: excerpt(messageOf(thrown, message), 4000),
      cause: causeOf(error),
      stack: typeof stack === 'string' ? excerpt(stack, 16_000) : undefined,
    };
  } catch {
    return { name: 'Error', message: 'The thrown value could not be read.' };
  }
}

/** A failure's message, followed by its cause. */
export function explain({ message, cause }: Failure): string {
  return cause ? `${message} (${cause})`.trimStart() : message;
}

function messageOf(thrown: unknown, message: unknown): string {
  if (typeof thrown === 'string') return thrown;
  if (typeof message === 'string') return message;
  return isRecord(thrown) || message === undefined
    ? outlineThrown(thrown)
    : outlineMessage(message);
}

/** Whether a run only ended to run again later, which is no failure. */
export function isPostponement(error: unknown): boolean {
  try {
    return (error as Partial<Failure> | undefined)?.name === 'RetryLaterError' || isKeyWait(error);
  } catch {
    return false;
  }
}

const PAST_TIMEOUT = 'The handler ran past its timeout of';

export function handlerTimeout(ms: number): RedisMessagingError {
  return new RedisMessagingError('HANDLER_TIMEOUT', `${PAST_TIMEOUT} ${ms} ms.`);
}

/** Whether a stored failure is a `handlerTimeout`. */
export function isHandlerTimeout({ name, message }: Failure): boolean {
  return name === 'RedisMessagingError' && message.startsWith(PAST_TIMEOUT);
}

/** A failure with no stack, and with its texts cut short. */
export function briefly({ name, message, cause }: Failure): Failure {
  return { name, message: excerpt(message, 300), cause: cause && excerpt(cause, 300) };
}
