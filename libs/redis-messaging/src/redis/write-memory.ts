import { getHeapStatistics } from 'node:v8';

/** For all writes together, since they share one heap, in which callers hold their payloads too. */
export const MAX_WAITING_BYTES: number = Math.min(
  2 ** 30,
  Math.floor(getHeapStatistics().heap_size_limit / 6),
);
export const MAX_WAITING_TEXT: string = `${Math.round(MAX_WAITING_BYTES / 2 ** 20)} MiB`;

let waitingBytes = 0;

/** Counts a write that waits in this process's memory. Returns `false` if others have left no room. */
export function reserveMemory(bytes: number): boolean {
  if (waitingBytes > 0 && waitingBytes + bytes > MAX_WAITING_BYTES) return false;
  waitingBytes += bytes;
  return true;
}

export function releaseMemory(bytes: number): void {
  waitingBytes -= bytes;
}
