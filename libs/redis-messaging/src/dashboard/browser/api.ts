import type { Actions, Reads, Refusal } from '../protocol.js';

export type Query = Record<string, string | undefined>;

const script = document.currentScript as HTMLScriptElement;

export const isReadOnly: boolean = script.dataset.readOnly === 'true';
export const hasOutbox: boolean = script.dataset.outbox === 'true';
export const READ_TIMEOUT_MS = 60_000;

export class CallFailed extends Error {
  constructor(
    message: string,
    readonly consequence?: string,
    readonly confirmation?: string,
  ) {
    super(message);
  }
}

export function encode(query: Query): string {
  const given = Object.entries(query).filter(
    (pair): pair is [string, string] => pair[1] !== undefined,
  );
  return new URLSearchParams(given).toString();
}

export function urlOf(path: string, query: Query = {}): string {
  // An address that holds a user and password can't be fetched.
  const url = new URL(`../${path}`, script.src);
  return `${url.origin}${url.pathname}?${encode(query)}`;
}

export function read<Name extends keyof Reads>(
  name: Name,
  query: Query,
  signal: AbortSignal = AbortSignal.timeout(READ_TIMEOUT_MS),
): Promise<Reads[Name]> {
  return call(name, query, { signal });
}

export function act<Name extends keyof Actions>(
  name: Name,
  query: Query,
  signal: AbortSignal,
): Promise<Actions[Name]> {
  return call(name, query, { method: 'POST', headers: { 'x-requested-with': 'fetch' }, signal });
}

async function call<Answer>(name: string, query: Query, init: RequestInit): Promise<Answer> {
  const response = await fetch(urlOf(`api/${name}`, query), init).catch(() => {
    throw new CallFailed('The server did not answer.');
  });
  const body: unknown = await response.json().catch(() => undefined);
  if (response.ok && body !== undefined) return body as Answer;
  const { message, consequence, confirmation } = (body ?? {}) as Partial<Refusal>;
  throw new CallFailed(
    message ?? `The server's answer (${response.status}) is not the dashboard's. Reload the page.`,
    consequence,
    confirmation,
  );
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
