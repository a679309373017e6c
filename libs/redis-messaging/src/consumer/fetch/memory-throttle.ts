import { Alarm } from '../../async/alarm.js';
import { pauseAfter } from '../../async/timers.js';

const MAX_PAUSE_MS = 10_000;

/**
 * Slows the reading of new entries while Redis is full and their runs fail. A waiting retry takes
 * several times the memory of its entry, and must be stored even past `maxmemory`. Runs that
 * succeed are not slowed, since retention can then free their memory.
 */
export class MemoryThrottle {
  /** Times in a row that failures were stored in a full Redis, with no success between. */
  private failuresWhileFull = 0;
  private isAsking = false;
  private isStopped = false;
  private readonly pause: Alarm;

  constructor(
    private readonly isFull: () => Promise<boolean>,
    private readonly wake: () => void,
  ) {
    this.pause = new Alarm(wake);
  }

  /** How many of `room` may be new entries. */
  limit(room: number): number {
    if (this.failuresWhileFull === 0) return room;
    return this.pause.isSet ? 0 : Math.min(room, 1);
  }

  noteSuccess(): void {
    if (this.failuresWhileFull > 0) this.reset();
  }

  async noteFailure(): Promise<void> {
    if (this.isAsking) return;
    this.isAsking = true;
    if ((await this.isFull()) && !this.isStopped) {
      this.pause.cancel();
      this.pause.ringIn(pauseAfter(++this.failuresWhileFull, MAX_PAUSE_MS));
    } else if (this.failuresWhileFull > 0) {
      this.reset();
      this.wake();
    }
    this.isAsking = false;
  }

  stop(): void {
    this.isStopped = true;
    this.reset();
  }

  private reset(): void {
    this.failuresWhileFull = 0;
    this.pause.cancel();
  }
}
