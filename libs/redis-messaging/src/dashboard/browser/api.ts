import type { Actions, Reads, Refusal } from '../protocol.js';

export type Query = Record<string, string | undefined>;

const { dataset } = document.currentScript as HTMLScriptElement;

export const isReadOnly: boolean = dataset.readOnly === 'true';
export const hasOutbox: boolean = dataset.outbox === 'true';
export const searchesText: boolean = dataset.searchesText === 'true';

const READ_TIMEOUT_MS = 60_000;

/** What a call fails with if a guard or a proxy has refused it. */
export const SIGNED_OUT = 'Access was refused. Sign in again, and reload the page.';

export class CallFailed extends Error {
  constructor(
    readonly refusal: Refusal,
    /** The HTTP status, where there was an answer. */
    readonly status?: number,
  ) {
    super(refusal.message);
  }
}

export function encode(query: Query): string {
  const given = Object.entries(query).filter(
    (pair): pair is [string, string] => pair[1] !== undefined,
  );
  return new URLSearchParams(given).toString();
}

/** Only the browser knows the page's address, since a proxy may have mapped it to another. */
export function urlOf(call: string, query: Query): string {
  // The origin has no user and password, with which an address can't be fetched.
  return `${location.origin}${location.pathname}?${encode({ call, ...query })}`;
}

export function read<Name extends keyof Reads>(
  name: Name,
  query: Query,
  signal: AbortSignal,
): Promise<Reads[Name]> {
  return call(name, query, { signal: withTimeout(signal) });
}

/** What a person searches for travels in the body, and so stays out of access logs. */
export function find({ stream, ...criteria }: Query, signal: AbortSignal): Promise<Reads['find']> {
  const body = JSON.stringify(criteria);
  return call('find', { stream }, { method: 'POST', body, signal: withTimeout(signal) });
}

/** A signal's payload travels in the body too, as does `confirm`, which has a hash of it. The rest is in the query, for an audit log. */
export function act<Name extends keyof Actions>(
  name: Name,
  { payload, confirm, ...query }: Query,
  signal: AbortSignal,
): Promise<Actions[Name]> {
  const headers = { 'x-requested-with': 'fetch' };
  return call(name, query, {
    method: 'POST',
    headers,
    body: JSON.stringify({ payload, confirm }),
    signal,
  });
}

function withTimeout(signal: AbortSignal): AbortSignal {
  return AbortSignal.any([signal, AbortSignal.timeout(READ_TIMEOUT_MS)]);
}

async function call<Answer>(name: string, query: Query, init: RequestInit): Promise<Answer> {
  const response = await fetch(urlOf(name, query), { ...init, redirect: 'manual' }).catch(() => {
    throw new CallFailed({ message: 'The server did not answer.' });
  });
  const { ok, status, type, headers } = response;
  // An authenticating proxy redirects to its sign-in page.
  const isRefused = status === 401 || status === 403 || type === 'opaqueredirect';
  if (isRefused && !headers.has('x-redis-messaging'))
    throw new CallFailed({ message: SIGNED_OUT }, 403);
  const body: unknown = await response.json().catch(() => undefined);
  if (ok && body !== undefined) return body as Answer;
  const refusal = (body ?? {}) as Partial<Refusal>;
  const foreign =
    status >= 500
      ? `The app did not answer (HTTP ${status}).`
      : `The answer (HTTP ${status}) is not the dashboard's. Reload the page.`;
  throw new CallFailed({ ...refusal, message: refusal.message ?? foreign }, status);
}

/** For a read that is tried again by itself. Only the user can mend a refusal. */
export function withRetryNote(trouble: string): string {
  return trouble === SIGNED_OUT ? trouble : `${trouble} Trying again…`;
}

/** As a sentence. The messages of pg have no full stop. */
export function messageOf(error: unknown): string {
  return (error instanceof Error ? error.message : String(error)).replace(/\.?$/, '.');
}
