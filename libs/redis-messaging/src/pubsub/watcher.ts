import type { Subscriber } from 'rxjs';
import type { Semaphore } from '../async/semaphore.js';
import { pauseAfter, sleep, within } from '../async/timers.js';

const LONGEST_TURN = 10_000;

/** Loads a value for one observer whenever it may be out of date. Each load ends before the next. */
export class Watcher<Value> {
  private isStale = false;
  private isLoading = false;
  /** Whether the next load is one that every watcher makes at the same time. */
  private isCrowded = false;
  private readonly closing = new AbortController();

  constructor(
    private readonly subscriber: Subscriber<Value>,
    private readonly load: () => Value | PromiseLike<Value>,
    private readonly crowdSlots: Semaphore,
    private readonly onError: (error: unknown) => void,
  ) {
    subscriber.add(() => this.closing.abort());
  }

  refresh(): void {
    this.isStale = true;
    if (!this.isLoading) void this.loadUntilFresh();
  }

  /** The same, where many watchers reload together: the load waits for one of the process's few slots. */
  refreshInTurn(): void {
    this.isCrowded = true;
    this.refresh();
  }

  private async loadUntilFresh(): Promise<void> {
    this.isLoading = true;
    for (let failures = 0; this.isStale && !this.subscriber.closed;) {
      try {
        await (this.isCrowded ? this.emitInTurn() : this.emit());
        failures = 0;
      } catch (error) {
        if (!this.subscriber.closed) this.onError(error);
        this.isStale = this.isCrowded = true;
        await sleep(pauseAfter(++failures + 2, 10_000), this.closing.signal);
      }
    }
    this.isLoading = false;
  }

  /** A load that hangs gives up its slot after a while, or it would starve every other watcher. */
  private async emitInTurn(): Promise<void> {
    let loading: Promise<void> | undefined;
    await this.crowdSlots.run(() =>
      within(LONGEST_TURN, (loading = this.emit()), this.closing.signal),
    );
    await loading;
  }

  private async emit(): Promise<void> {
    this.isStale = this.isCrowded = false;
    if (!this.subscriber.closed) this.subscriber.next(await this.load());
  }
}
