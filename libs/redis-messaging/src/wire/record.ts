/** Whether an object is just its properties, as a literal or a class's instance is, and a `Map` or `Date` is not. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  return value.constructor === Object || typeOf(value) === 'Object';
}

/** Unlike `instanceof`, this also holds for values from another realm, as under Jest. */
export function typeOf(value: object): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}
