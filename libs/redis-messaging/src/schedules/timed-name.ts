import type { TimedName } from '../producer/operations.js';
import type { EntryFormat } from '../wire/entry.js';

/** Names a debounced message or a repeat within its event type. `name` is its plain field. */
export function timedName(name: string, { type, typeField, defaultType }: EntryFormat): TimedName {
  const isTyped = (type !== undefined && type !== defaultType) || undefined;
  // The type goes before the first colon, since readers take all that follows it for the name.
  const suffix = isTyped ? encodeURIComponent(type!) : '';
  const typedName = name.replace(':', () => `.${suffix}:`);
  return { name, typedName, isTyped, type, typeField, defaultType };
}
