export const STREAM = 'orders';
export const GROUP = 'billing';

/** A `caller` has no handler, and follows a job. */
export type WorkerKind = 'single' | 'batch' | 'parent' | 'caller';

export interface Job {
  /** How its first run ends, if not in success. */
  outcome?: 'retry' | 'dead-letter';
  /** In epoch milliseconds, on a message whose wait is measured. */
  sentAt?: number;
  padding?: string;
}

/** A worker's answer to any message from its parent. */
export interface Progress {
  succeeded: number;
  /** The longest that a message with `sentAt` waited to start, in milliseconds. */
  longestWait: number;
  peakHeap: number;
  peakRss: number;
}
