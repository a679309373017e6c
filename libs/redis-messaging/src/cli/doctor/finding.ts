/** Something that would lose or stall messages. */
export interface Finding {
  readonly check:
    | 'eviction'
    | 'persistence'
    | 'replicas'
    | 'memory'
    | 'subscriber'
    | 'consumers'
    | 'paused'
    | 'retention';
  readonly problem: string;
  readonly fix: string;
}
