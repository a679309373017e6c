import type { Debounce } from '../options/write-options.js';
import type { DebounceOperation, TimedName } from '../producer/operations.js';
import { type EntryFormat, ownTypeOf } from '../wire/entry.js';
import { debounceField } from '../wire/keys.js';

/** What a debounced message has beside its entry. */
export type Debouncing = Pick<DebounceOperation, 'timedName' | 'delay' | 'maxDelay'>;

/** Names a debounced message or a repeat within its event type. `name` is its plain field. */
export function timedName(name: string, format: EntryFormat): TimedName {
  const { type, typeField, defaultType } = format;
  const isTyped = ownTypeOf(format) !== undefined || undefined;
  // The type goes before the first colon, since readers take all that follows it for the name.
  const suffix = isTyped ? encodeURIComponent(type!) : '';
  const typedName = name.replace(':', () => `.${suffix}:`);
  return { name, typedName, isTyped, type, typeField, defaultType };
}

export function debouncingOf({ key, delay, maxDelay }: Debounce, format: EntryFormat): Debouncing {
  return { timedName: timedName(debounceField(key), format), delay, maxDelay };
}
