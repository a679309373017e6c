/** What went wrong, as a name that stays the same from release to release. */
export type ErrorCode =
  | 'INVALID_OPTION'
  | 'INVALID_PAYLOAD'
  | 'INVALID_MESSAGE'
  | 'UNREADABLE_ENTRY'
  | 'MISSING_KEY'
  | 'HISTORY_TRIMMED'
  | 'TOO_SLOW'
  | 'BOOT_FAILED'
  | 'REDIS_UNAVAILABLE'
  | 'REDIS_REFUSED'
  | 'POSTGRES_FAILED'
  | 'SEND_FAILED'
  | 'NOT_FOUND'
  | 'GROUP_IN_USE'
  | 'ID_IN_USE'
  | 'STEPS_TO_UNDO'
  | 'LETTER_LOCKED'
  | 'CONFIRMATION_REQUIRED'
  | 'HANDLER_TIMEOUT'
  | 'LEASE_LOST'
  | 'SHUTDOWN'
  | 'UNRECOVERABLE'
  | 'RETRY_LATER'
  | 'SUSPENDED'
  | 'CANCELLED'
  | 'STEP_FAILED'
  | 'STEPS_CHANGED'
  | 'JOB_FAILED'
  | 'JOB_CANCELLED'
  | 'TIMEOUT'
  | 'NOT_SETTLED';

const BRAND = Symbol.for('nestjs-redis-messaging.error');
const KEEPS_STEPS = Symbol.for('nestjs-redis-messaging.keeps-steps');
const OWN_VALUE = Symbol.for('nestjs-redis-messaging.own-value');

/** The base of every error that this package throws. */
export class RedisMessagingError extends Error {
  override readonly name: string = 'RedisMessagingError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
    Object.defineProperty(this, BRAND, { value: true });
  }
}

/** Unlike `instanceof`, this knows errors from the package's other build, ESM or CommonJS, too. */
export function isOwnError(error: unknown): error is RedisMessagingError {
  return BRAND in Object(error);
}

/** `'not-sent'`: the write did not arrive and never will. `'unknown'`: it may have arrived. */
export type SendOutcome = 'not-sent' | 'unknown';

/** A write that failed. `outcome` says whether it is safe to make it again. */
export class SendError extends RedisMessagingError {
  override readonly name: string = 'SendError';

  constructor(
    readonly outcome: SendOutcome,
    message: string,
    code: ErrorCode = 'SEND_FAILED',
  ) {
    super(code, message);
  }
}

/** Throw it from a handler to undo the message's steps and dead-letter it, with no retry. */
export class UnrecoverableError extends RedisMessagingError {
  override readonly name: string = 'UnrecoverableError';

  constructor(message: string = 'The message can never succeed.', options?: ErrorOptions) {
    super('UNRECOVERABLE', message, options);
  }
}

/** Dead-letters a message at once, for a fault that this package has found. Nobody decided to undo, so the steps stay. */
export function unrecoverable(message: string, options?: ErrorOptions): UnrecoverableError {
  return Object.defineProperty(new UnrecoverableError(message, options), KEEPS_STEPS, {
    value: true,
  });
}

/** Whether `unrecoverable` made the error. */
export function keepsSteps(error: unknown): boolean {
  return KEEPS_STEPS in Object(error);
}

/** The code of an error of this package. Anything can be thrown, even a proxy that throws. */
export function ownCodeOf(error: unknown): ErrorCode | undefined {
  try {
    return isOwnError(error) ? error.code : undefined;
  } catch {
    return undefined;
  }
}

/** A step has spent its own `retries`. `cause` is its last error. */
export class StepFailedError extends RedisMessagingError {
  override readonly name: string = 'StepFailedError';

  constructor(message: string, cause: unknown) {
    super('STEP_FAILED', message, { cause });
  }
}

/** A stored value is encrypted with a key that this process lacks. */
export class MissingKeyError extends RedisMessagingError {
  override readonly name: string = 'MissingKeyError';

  constructor(
    readonly keyId: string,
    message: string = `A value is encrypted with the key "${keyId}", which this process lacks.`,
  ) {
    super('MISSING_KEY', message);
  }
}

/** Marks an error from decrypting a value of the running message itself, such as its payload or an inbox result. */
export function ofOwnValue(error: unknown): unknown {
  return Object.defineProperty(error, OWN_VALUE, { value: true });
}

export function isOfOwnValue(error: unknown): boolean {
  return ownCodeOf(error) !== undefined && OWN_VALUE in Object(error);
}

/** A reply under a missing key is an ordinary failure, since each free retry would repeat its request. */
export function isKeyWait(error: unknown): error is MissingKeyError {
  return ownCodeOf(error) === 'MISSING_KEY' && isOfOwnValue(error);
}

/** Whether the error only puts its message off, at no cost in attempts. */
export function putsOff(error: unknown): boolean {
  return ownCodeOf(error) === 'RETRY_LATER' || isKeyWait(error);
}

/** A payload that can't be sent as it is. */
export function invalidPayload(message: string): SendError {
  return new SendError('not-sent', message, 'INVALID_PAYLOAD');
}

/** A handler's own message that can't be read, and so goes straight to the dead letters. */
export function invalidMessage(message: string): RedisMessagingError {
  return new RedisMessagingError('INVALID_MESSAGE', message);
}
