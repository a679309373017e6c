/** A process slows its idle handlers once it has more than this many handlers. */
const HANDLERS_AT_FULL_PACE = 250;

/**
 * Tracks whether a group is idle: it has no message in any state, so nothing can fall due or be
 * released. The consumer is notified of a new entry, a redrive or a move, so it can poll less
 * often.
 */
export class Idleness {
  /** `'asking'` means that no work has come since the latest sweep was sent. */
  private state: 'working' | 'asking' | 'idle' = 'working';

  /** @param onWork Called when a consumer that was slowed must go back to its full pace. */
  constructor(
    private readonly handlerCount: () => number,
    private readonly onWork: () => void,
  ) {}

  /** How many times longer than usual the consumer may wait between polls. */
  get slowdown(): number {
    return this.state === 'idle' ? Math.max(this.handlerCount() / HANDLERS_AT_FULL_PACE, 1) : 1;
  }

  noteWork(): void {
    const wasSlowed = this.slowdown > 1;
    this.state = 'working';
    if (wasSlowed) this.onWork();
  }

  noteSweepStart(): void {
    if (this.state === 'working') this.state = 'asking';
  }

  /** The answer is stale if work has come since the sweep began. */
  noteSweep(isIdle: boolean): void {
    if (!isIdle) this.noteWork();
    else if (this.state === 'asking') this.state = 'idle';
  }
}
