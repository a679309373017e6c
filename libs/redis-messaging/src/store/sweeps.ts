/** What a consumer tells the sweep script. Times are on Redis's clock. */
export interface SweepRequest {
  /** When this sweep was expected, or 0 for the first. */
  readonly expectedAt: number;
  /** The ms by which leases are stretched, after an outage. */
  readonly grace: number;
  /** Whether the consumer is in its first lease. */
  readonly isNew: boolean;
  readonly hasQueues: boolean;
  /** Its `Activity`, as JSON. */
  readonly activity: string | undefined;
}

export interface Sweep {
  readonly time: number;
  readonly grace: number;
  readonly shortestLease: number;
  readonly recovered: readonly [consumer: string, count: number][];
  readonly hasMore: boolean;
  /** Whether the group has anything that `GroupStore.repair` looks after. */
  readonly needsRepair: boolean;
  /** Whether the group has no messages that it has read but not ended. */
  readonly isIdle: boolean;
}

export type SweepReply = [
  time: number,
  grace: number,
  shortestLease: number,
  recovered: [consumer: string, count: number][],
  hasMore: 0 | 1,
  firstUnfinished: string | null,
  repairableKeys: number,
  /** Where the sweep stopped in its check of the waiting retries. */
  retryCursor: string,
  position: string,
  isIdle: 0 | 1,
];
