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

/** The engine's advice names the module's options. Here the same things have other names. */
const WORDING: readonly (readonly [RegExp, string])[] = [
  [/Give it as \{ sentinels.*/, "Add --sentinel with the primary's name."],
  [/Give it as \{ cluster.*/, 'Add --cluster.'],
  [/"cluster" is set(.*) Give its URL alone as "connection"/, '--cluster is set$1 Leave it out'],
  [/"sentinelUsername" and "sentinelPassword" in "connection"/, 'REDIS_SENTINEL_PASSWORD'],
  [/as "tls: \{ ca \}" in "connection"/, 'with --ca <file>'],
  [/Give a client certificate.*/, 'The command line cannot send a client certificate.'],
  [/Check "name" in "connection"/, 'Check --sentinel'],
  [/"connection"/g, 'the URL'],
  [/"(boot|send)Timeout"/g, '--timeout'],
  [/^(RedisMessaging(Module|Admin)|Redis(Streams|Queues|PubSub))[.\w]*: /, ''],
  [/:\/\/(?!\[user:password@]).*@/s, '://***@'],
];

export function notFound(message: string): RedisMessagingError {
  return new RedisMessagingError('NOT_FOUND', message);
}

export interface Explanation {
  readonly exit: number;
  readonly code: string;
  readonly message: string;
}

/** Says what went wrong in the words of the command line, without a URL's credentials. */
export function explain(error: unknown): Explanation {
  const message = WORDING.reduce(
    (text, [form, words]) => text.replace(form, words),
    error instanceof Error ? error.message : String(error),
  );
  return isOwnError(error)
    ? { exit: EXIT_BY_CODE[error.code] ?? EXIT.failed, code: error.code, message }
    : { exit: EXIT.failed, code: 'UNEXPECTED', message };
}
