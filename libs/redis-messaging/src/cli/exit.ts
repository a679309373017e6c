import { type ErrorCode, isOwnError, RedisMessagingError } from '../errors.js';
import { FLAGS } from './flags.js';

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
  POSTGRES_FAILED: EXIT.unreachable,
  CONFIRMATION_REQUIRED: EXIT.unconfirmed,
  STEPS_TO_UNDO: EXIT.unconfirmed,
  LETTER_LOCKED: EXIT.unconfirmed,
};

/** An error about an argument starts with the function that got it, and then may name an option. */
const CALLER = /^(?:(?:Redis|Outbox)[.\w]*|define\w+(?:\(".*?"\))?[.\w]*): (?:"(\w+)"|(the) )?/s;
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
  const message = inOwnTerms(error instanceof Error ? error.message : String(error)).replace(
    URL_CREDENTIALS,
    '://***@',
  );
  return isOwnError(error)
    ? { exit: EXIT_BY_CODE[error.code] ?? EXIT.failed, code: error.code, message }
    : { exit: EXIT.failed, code: 'UNEXPECTED', message };
}

/** The services name their methods and options. Whoever typed a command knows only its flags. */
function inOwnTerms(message: string): string {
  return message
    .replace(CALLER, (_caller, option?: string, article?: string) => {
      if (option === undefined) return article ? 'The ' : '';
      const flag = option.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
      return flag in FLAGS ? `--${flag}` : `The ${option}`;
    })
    .replaceAll('unlock: true', '--unlock')
    .replaceAll('undo: true', '--undo')
    .replaceAll('undo: false', '--no-undo')
    .replace(/^The connection\b/, '--postgres')
    .replaceAll('"connection"', 'the Postgres URL')
    .replace(/Run migrationSql.*/, 'Check the Postgres URL and --schema.')
    .replace(`RedisMessagingModule's "bootTimeout"`, '--timeout')
    .replace('from setAside', 'from "outbox list"')
    .replace('from deadLetterCauses', 'from "dlq causes"')
    .replace('the "next" of an earlier call', 'what an earlier search printed');
}
