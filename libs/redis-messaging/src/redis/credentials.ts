import { detached } from '../async/context.js';
import { within } from '../async/timers.js';
import { isObject } from '../options/checks.js';
import type { NodeOptions } from '../options/connection-settings.js';
import type { Credentials } from '../options/server-options.js';
import { safeMessageOf } from './client-options.js';

/** Under the default `bootTimeout` and `sendTimeout`, so that a second call fits in them. */
const DEFAULT_TIMEOUT = 5000;
const FIELDS = ['username', 'password', 'sentinelUsername', 'sentinelPassword'] as const;
const REMEMBERED_SECRETS = 32;

/** The latest passwords that each function gave. Its own errors may quote one, as a token that expired. */
const secretsGiven = new WeakMap<object, string[]>();

/** A failure of the app's `credentials`. Its message is safe to show. */
export class CredentialsError extends Error {}

export const AWAITING_CREDENTIALS = '"credentials" has not answered';

/** Whether the cause of an outage is the app's `credentials`, and not Redis. */
export function isAboutCredentials(cause: string): boolean {
  return cause.startsWith('"credentials" ');
}

/** The options for one new socket, with what `credentials` gives now. */
export async function withCredentials(
  options: NodeOptions,
  signal: AbortSignal,
): Promise<NodeOptions> {
  const { credentials, connectTimeout } = options;
  if (!credentials) return options;
  const timeout = connectTimeout || DEFAULT_TIMEOUT;
  const answer = detached(async () => credentials()).catch((error: unknown) => {
    // A SyntaxError quotes the text that it could not parse, which is the secret itself.
    const reason =
      (error as Error | undefined)?.name === 'SyntaxError'
        ? 'SyntaxError'
        : safeMessageOf(error, options, secretsGiven.get(credentials));
    throw new CredentialsError(`"credentials" failed: ${reason}`);
  });
  if (!(await within(timeout, answer, signal)))
    throw new CredentialsError(`${AWAITING_CREDENTIALS} in ${timeout} ms`);

  const given = checked(await answer);
  const secrets = new Set([given.password, ...(secretsGiven.get(credentials) ?? [])]);
  if (given.sentinelPassword) secrets.add(given.sentinelPassword);
  secretsGiven.set(credentials, [...secrets].slice(0, REMEMBERED_SECRETS));
  return { ...options, ...given };
}

function checked(answer: unknown): Credentials {
  if (!isObject(answer) || !answer.password)
    throw new CredentialsError(
      '"credentials" must return { username, password }, but gave no password',
    );
  const fields = FIELDS.filter((field) => answer[field] !== undefined && answer[field] !== null);
  const wrong = fields.find((field) => typeof answer[field] !== 'string');
  if (wrong) throw new CredentialsError(`"credentials" returned a "${wrong}" that is not text`);
  return Object.fromEntries(
    fields.map((field) => [field, answer[field]]),
  ) as unknown as Credentials;
}
