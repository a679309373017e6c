/** Both halves of an entry id are unsigned 64-bit integers. */
export const LAST_SEQUENCE: bigint = 2n ** 64n - 1n;

export function parseId(id: string): [time: bigint, sequence: bigint] | undefined {
  const [, time, sequence] = /^(\d{1,20})-(\d{1,20})$/.exec(id) ?? [];
  if (time === undefined || sequence === undefined) return undefined;
  const parts: [bigint, bigint] = [BigInt(time), BigInt(sequence)];
  return parts.every((part) => part <= LAST_SEQUENCE) ? parts : undefined;
}

function rankOf(id: string): bigint {
  const [time, sequence] = parseId(id) ?? [0n, 0n];
  return (time << 64n) + sequence;
}

function idOf(rank: bigint): string {
  return `${rank >> 64n}-${rank & LAST_SEQUENCE}`;
}

/** Negative where `a` comes before `b`, zero where they are the same id. */
export function compareIds(a: string, b: string): number {
  return Number(rankOf(a) - rankOf(b));
}

/** The id just before `id`. No entry has the id `0-0`, so that one is its own. */
export function idBefore(id: string): string {
  return id === '0-0' ? id : idOf(rankOf(id) - 1n);
}

export function idAfter(id: string): string {
  return idOf(rankOf(id) + 1n);
}

/** When Redis accepted the entry. */
export function timeOf(id: string): Date {
  return new Date(Number.parseInt(id, 10));
}
