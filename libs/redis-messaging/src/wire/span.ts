const UNITS = [
  [2 * 86_400_000, 86_400_000, 'days'],
  [2 * 3_600_000, 3_600_000, 'h'],
  [120_000, 60_000, 'min'],
  [2000, 1000, 's'],
] as const;

/** A length of time for a person to read, such as `8 min`. */
export function spanText(ms: number): string {
  const [, size, name] = UNITS.find(([from]) => ms >= from) ?? [0, 1, 'ms'];
  return `${Math.floor(ms / size)} ${name}`;
}
