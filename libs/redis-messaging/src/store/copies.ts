import type { StreamKeys } from '../wire/keys.js';

/** A key that holds copies of messages: a hash of suspended ones, or a stream of entries in the form of dead letters. */
export interface CopyStore {
  readonly key: string;
  readonly form: 'suspended' | 'letters';
}

/** Where a group keeps the unfinished messages that have left their first entry. */
export function copyStoresOf(keys: StreamKeys, group: string): CopyStore[] {
  return [
    { key: keys.suspended(group), form: 'suspended' },
    { key: keys.redriven(group), form: 'letters' },
  ];
}
