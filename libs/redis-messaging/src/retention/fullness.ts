import type { Memory } from '../redis/server-info.js';

/** From here on, streams that only grow are named. The other half is the time to act. */
export function isHalfFull({ used, limit }: Memory): boolean {
  return used >= limit / 2;
}

export function isNearlyFull({ used, limit }: Memory): boolean {
  return used >= limit * 0.8;
}

/** Whether trimming a stream of this size would free enough to be worth naming it. */
export function isLarge(bytes: number, { limit }: Memory): boolean {
  return bytes >= limit / 100;
}

/** As in `3.2 MB of its 6.0 MB`. */
export function usageText({ used, limit }: Memory): string {
  return `${megabytes(used)} of its ${megabytes(limit)}`;
}

export function megabytes(bytes: number): string {
  return `${(bytes / 2 ** 20).toFixed(1)} MB`;
}
