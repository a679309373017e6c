import { CallFailed, messageOf } from './api.js';

export const PERIOD_MS = 2000;
const LATE_MS = 4000;
/** A costly read rests this many times as long as it takes, so that an open page is no load. */
const REST_FACTOR = 4;
const LONGEST_REST_MS = 15_000;

/** When a value that has arrived is read again: always, or only while a test of it holds. */
export type Repeat<Value> = true | ((value: Value) => boolean);

export interface ReaderOptions<Value> {
  readonly load: (signal: AbortSignal) => Promise<Value>;
  readonly repeat: Repeat<Value>;
  /** `isLive` says whether it will be read again. */
  readonly onValue: (value: Value, isLive: boolean) => void;
  readonly onTrouble: (trouble: string) => void;
}

/** Reads one thing while the page is visible. A read that fails is tried again by itself. */
export class Reader<Value> {
  private round: AbortController | undefined;
  private timer: number | undefined;
  private lastTook = 0;

  constructor(private readonly options: ReaderOptions<Value>) {}

  /** Reads now. A read that is under way is given up. */
  async read(): Promise<void> {
    const { load, repeat, onValue, onTrouble } = this.options;
    // Calls to a silent server would otherwise take all of the browser's few connections.
    this.stop();
    const { signal } = (this.round = new AbortController());
    // Figures that claim to be live must say when they no longer are.
    if (repeat === true)
      this.timer = window.setTimeout(onTrouble, LATE_MS + this.lastTook, 'The answer is late.');
    const startedAt = performance.now();
    try {
      const value = await load(signal);
      if (signal.aborted) return;
      const isLive = repeat === true || repeat(value);
      onValue(value, isLive);
      this.plan(isLive, this.restAfter(performance.now() - startedAt));
    } catch (error) {
      if (signal.aborted) return;
      onTrouble(messageOf(error));
      this.plan(!(error instanceof CallFailed && error.status === 400));
    }
  }

  stop(): void {
    this.round?.abort();
    clearTimeout(this.timer);
  }

  /** One slow read may only have waited out an outage, so the quicker of the last two counts. */
  private restAfter(took: number): number {
    const cost = Math.min(took, this.lastTook);
    this.lastTook = took;
    return Math.min(Math.max(cost * REST_FACTOR, PERIOD_MS), LONGEST_REST_MS);
  }

  private plan(isDue: boolean, rest: number = PERIOD_MS): void {
    clearTimeout(this.timer);
    if (!isDue) return;
    this.timer = window.setTimeout(
      () => (document.hidden ? this.plan(true) : void this.read()),
      rest,
    );
  }
}
