/** What a value is. A `'step'` is the outcome of a step, a signal or children. An `'error'` is one of an error's texts. */
export type ValueKind =
  'payload' | 'headers' | 'step' | 'result' | 'progress' | 'error' | 'broadcast';

/** Gives what the dashboard may show of a value. For a `'broadcast'`, `stream` is the channel. */
export type Redact = (
  value: unknown,
  about: { readonly stream: string; readonly kind: ValueKind },
) => unknown;

const HIDDEN = '(hidden)';

export const showAll: Redact = (value) => value;

/** Broadcasts are never stored, so they are not secret. */
export const hideStored: Redact = (value, { kind }) => (kind === 'broadcast' ? value : HIDDEN);

/** The error of a function that fails may quote the value, so only the failure is shown. */
export function safely(redact: Redact): Redact {
  return (value, about) => {
    try {
      const shown = redact(value, about);
      return shown === undefined ? HIDDEN : shown;
    } catch {
      return '(hidden, since "redact" threw)';
    }
  };
}
