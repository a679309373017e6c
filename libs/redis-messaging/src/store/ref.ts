import { entryId } from '../options/position.js';

/** Checks a ref that a user hands back, such as the `id` of a pending entry. See lua/store/refs.lua. */
export function ref(value: unknown, where: string): string {
  return typeof value === 'string' && value.startsWith('r')
    ? `r${entryId(value.slice(1), where)}`
    : entryId(value, where);
}
