import type { StreamEntry } from '../wire/entry.js';
import type { Failure } from '../wire/failure.js';
import { preview } from '../wire/preview.js';
import type { Fields } from './terminal.js';

const LONGEST_VALUE = 20_000;

/** A value on as many lines as it needs. A very long one is whole only with `--json`. */
export function valueBlock(value: unknown): string {
  return preview(value, LONGEST_VALUE, '  ').text;
}

/** All that the sender gave, so that no view of a message leaves a part out. */
export function entryFields({ type, key, tenant, headers, payload }: StreamEntry): Fields {
  return {
    Type: type,
    Key: key,
    Tenant: tenant,
    Headers: Object.keys(headers).length > 0 && valueBlock(headers),
    Payload: payload === undefined ? '-' : valueBlock(payload),
  };
}

export function errorFields(error: Failure | undefined): Fields {
  return { Error: error && `${error.name}: ${error.message}`, Why: error?.cause };
}
