/** Something that a run needs before it can start, beside a slot. */
export interface Limit {
  /**
   * How many of a run's messages may start now. If none may, the limit wakes the consumer later.
   */
  acquire(wanted: number): number;
  /** Called for each `acquire` that granted any, once the run has ended or has turned out not to start. */
  release(): void;
}
