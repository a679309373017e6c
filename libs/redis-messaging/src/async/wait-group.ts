import { Deferred } from './deferred.js';

/** Counts work in progress, so that others can wait for it to end. */
export class WaitGroup {
  private count = 0;
  private waiting: Deferred | undefined;

  get isBusy(): boolean {
    return this.count > 0;
  }

  begin(): void {
    this.count++;
  }

  end(): void {
    if (--this.count > 0) return;
    this.waiting?.resolve();
    this.waiting = undefined;
  }

  /** Counts `work` until it settles. */
  during<T>(work: Promise<T>): Promise<T> {
    this.begin();
    return work.finally(() => this.end());
  }

  /** Resolves once nothing is in progress. */
  async idle(): Promise<void> {
    if (this.count > 0) await (this.waiting ??= new Deferred()).promise;
  }
}
