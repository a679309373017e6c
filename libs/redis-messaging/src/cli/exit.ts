import { isOwnError, type ErrorCode, RedisMessagingError } from '../errors.js';

/** What the program's exit code tells a script. */
export const EXIT = {
  done: 0,
  failed: 1,
  usage: 2,
  unreachable: 3,
  unconfirmed: 4,
  unhealthy: 5,
  interrupted: 130,
} as const;

const EXIT_BY_CODE: Partial<Record<ErrorCode, number>> = {
  INVALID_OPTION: EXIT.usage,
  INVALID_PAYLOAD: EXIT.usage,
  BOOT_FAILED: EXIT.unreachable,
  REDIS_UNAVAILABLE: EXIT.unreachable,
  CONFIRMATION_REQUIRED: EXIT.unconfirmed,
};

/** An error about an argument starts with the method that got it, which means nothing here. */
const METHOD_NAME = /^Redis[.\w]*: /;
/** A URL typed in the wrong place is repeated in the error about that place. */
const URL_CREDENTIALS = /:\/\/(?!\[user:password@]).*@/s;

export function notFound(message: string): RedisMessagingError {
  return new RedisMessagingError('NOT_FOUND', message);
}

export interface Explanation {
  readonly exit: number;
  readonly code: string;
  readonly message: string;
}

/** Says what went wrong, without a URL's credentials. */
export function explain(error: unknown): Explanation {
  const message = (error instanceof Error ? error.message : String(error))
    .replace(METHOD_NAME, '')
    .replace(URL_CREDENTIALS, '://***@');
  return isOwnError(error)
    ? { exit: EXIT_BY_CODE[error.code] ?? EXIT.failed, code: error.code, message }
    : { exit: EXIT.failed, code: 'UNEXPECTED', message };
}
