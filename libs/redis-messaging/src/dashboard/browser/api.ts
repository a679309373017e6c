import type { Actions, Reads, Refusal } from '../protocol.js';

export type Query = Record<string, string | undefined>;

const { dataset } = document.currentScript as HTMLScriptElement;

export const isReadOnly: boolean = dataset.readOnly === 'true';
export const hasOutbox: boolean = dataset.outbox === 'true';
export const searchesText: boolean = dataset.searchesText === 'true';

const READ_TIMEOUT_MS = 60_000;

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
  return `${location.origin}${location.pathname.replace(/\/$/, '')}/api/${call}?${encode(query)}`;
}

export function read<Name extends keyof Reads>(
  name: Name,
  query: Query,
  signal: AbortSignal,
): Promise<Reads[Name]> {
  const timeout = AbortSignal.timeout(READ_TIMEOUT_MS);
  return call(name, query, { signal: AbortSignal.any([signal, timeout]) });
}

export function act<Name extends keyof Actions>(
  name: Name,
  query: Query,
  signal: AbortSignal,
): Promise<Actions[Name]> {
  return call(name, query, { method: 'POST', headers: { 'x-requested-with': 'fetch' }, signal });
}

async function call<Answer>(name: string, query: Query, init: RequestInit): Promise<Answer> {
  const response = await fetch(urlOf(name, query), init).catch(() => {
    throw new CallFailed({ message: 'The server did not answer.' });
  });
  const { ok, status } = response;
  const body: unknown = await response.json().catch(() => undefined);
  if (ok && body !== undefined) return body as Answer;
  const refusal = (body ?? {}) as Partial<Refusal>;
  const foreign =
    status >= 500
      ? `The app did not answer (HTTP ${status}).`
      : `The answer (HTTP ${status}) is not the dashboard's. Reload the page.`;
  throw new CallFailed({ ...refusal, message: refusal.message ?? foreign }, status);
}

/** As a sentence. The messages of pg have no full stop. */
export function messageOf(error: unknown): string {
  return (error instanceof Error ? error.message : String(error)).replace(/\.?$/, '.');
}
