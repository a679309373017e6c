interface Timer {
  readonly at: number;
  readonly callback: () => void;
}

const MAX_EVENTS = 10_000;

/** Time that passes only while nothing else is left to do, so that a run takes none and repeats exactly. */
class Clock {
  now = 0;
  private timers: Timer[] = [];
  private immediates: (() => void)[] = [];

  readonly setTimeout = (callback: () => void, ms: number) => {
    const timer = { at: this.now + ms, callback, unref: () => timer };
    this.timers.splice(this.timers.findLastIndex(({ at }) => at <= timer.at) + 1, 0, timer);
    return timer;
  };

  readonly clearTimeout = (timer: Timer | undefined) => {
    this.timers = this.timers.filter((each) => each !== timer);
  };

  readonly setImmediate = (callback: () => void) => void this.immediates.push(callback);

  sleep(ms: number) {
    return new Promise<void>((resolve) => this.setTimeout(resolve, ms));
  }

  /** Starts afresh, and runs timers until `work` has settled. */
  async run<T>(work: () => Promise<T>) {
    this.now = 0;
    this.timers = [];
    let hasSettled = false;
    const result = work().finally(() => (hasSettled = true));
    result.catch(() => undefined);
    for (let events = 0; ; events++) {
      await new Promise(setImmediate);
      if (events > MAX_EVENTS) throw new Error('The run spins.');
      if (this.immediates.length > 0) this.immediates.shift()!();
      else if (hasSettled) return result;
      else this.fireNext();
    }
  }

  private fireNext() {
    const timer = this.timers.shift();
    if (!timer) throw new Error('The run hangs.');
    this.now = timer.at;
    timer.callback();
  }
}

export const clock = new Clock();
