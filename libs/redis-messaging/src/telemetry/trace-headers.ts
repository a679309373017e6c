import type { Context } from '@opentelemetry/api';
import { isObject } from '../options/checks.js';
import type { Headers } from '../wire/entry.js';
import { type Fields, pairsOf, type Written } from '../wire/fields.js';
import type { Api } from './signals.js';

/** Another program may write these as fields of their own, beside its payload. */
const W3C_HEADERS = ['traceparent', 'tracestate', 'baggage'];

/** Adds the trace to the sender's headers, and overwrites none of them. */
export function withTrace(api: Api, context: Context, headers?: Headers): Headers | undefined {
  const trace: Record<string, string> = {};
  api.propagation.inject(context, trace);
  const taken = headers ? lowerCased(headers) : {};
  const added = Object.entries(trace).filter(([name]) => !(name in taken));
  return added.length > 0 ? { ...headers, ...Object.fromEntries(added) } : headers;
}

/** Starts from the root: whatever is active in a consumer's loop belongs to another message. */
export function contextIn(api: Api, headers: object): Context {
  return api.propagation.extract(api.ROOT_CONTEXT, lowerCased(headers));
}

/** Reads no payload, so that a message which turns out invalid still joins its trace. */
export function headersIn(fields: Fields): object {
  let headers = {};
  for (const [name, value] of pairsOf(fields)) {
    const bare = W3C_HEADERS.find((header) => name === header);
    if (bare) headers = { [bare]: value.toString(), ...headers };
    else if (name === '_headers') headers = { ...headers, ...parseLeniently(value) };
  }
  return headers;
}

/** Broken headers are the message's fault, which its dead letter tells. */
function parseLeniently(json: Written): object | undefined {
  try {
    const value: unknown = JSON.parse(json.toString());
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

function lowerCased(headers: object): Headers {
  return Object.fromEntries(
    Object.entries(headers)
      .filter(([, value]) => typeof value === 'string')
      .map(([name, value]): [string, string] => [name.toLowerCase(), value as string]),
  );
}
