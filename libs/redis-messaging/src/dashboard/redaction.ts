import { isPending } from '../async/eventually.js';
import { HEADERS } from '../wire/entry.js';
import { isRecord } from '../wire/record.js';

/** What a value is. A `'step'` is the outcome of a step, a signal or children. An `'error'` is one of an error's texts. */
export type ValueKind =
  'payload' | 'headers' | 'step' | 'result' | 'progress' | 'error' | 'broadcast';

/** Gives what the dashboard may show of a value. For a `'broadcast'`, `stream` is the channel. */
export type Redact = (
  value: unknown,
  about: { readonly stream: string; readonly kind: ValueKind },
) => unknown;

const HIDDEN = '(hidden)';
/** Flat fields, and the entries of a dead-letter stream, are read with these among their payload or headers. */
const FIELDS_OF_OTHER_KINDS = new Set([HEADERS, '_dlq.error', '_dlq.steps']);

export const showAll: Redact = (value) => value;

/** Broadcasts are never stored, so they are not secret. */
export const hideStored: Redact = (value, { kind }) => (kind === 'broadcast' ? value : HIDDEN);

/** The error of a function that fails may quote the value, so only the failure is shown. */
export function safely(redact: Redact): Redact {
  return (value, { stream, kind }) => {
    try {
      const shown = redact(withoutOtherKinds(value, kind), {
        stream: kind === 'broadcast' ? stream : ownerOf(stream),
        kind,
      });
      if (!isPending(shown)) return shown === undefined ? HIDDEN : shown;
      Promise.resolve(shown).catch(() => undefined);
      return '(hidden, since "redact" must not be async)';
    } catch {
      return '(hidden, since "redact" threw)';
    }
  };
}

function withoutOtherKinds(value: unknown, kind: ValueKind): unknown {
  if ((kind !== 'payload' && kind !== 'headers') || !isRecord(value)) return value;
  const members = Object.entries(value);
  const own = members.filter(([name]) => !FIELDS_OF_OTHER_KINDS.has(name));
  return own.length === members.length ? value : Object.fromEntries(own);
}

/** A dead-letter handler's stream, such as "{orders}:dlq", holds the values of "orders". */
function ownerOf(stream: string): string {
  if (!stream.includes('}') || !stream.endsWith(':dlq')) return stream;
  return stream.replace(/(:dlq)+$/, '').replace(/^\{([^{}]+)\}$/, '$1');
}
