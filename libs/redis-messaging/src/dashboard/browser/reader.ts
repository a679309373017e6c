import { CallFailed, messageOf } from './api.js';

export const PERIOD_MS = 2000;
const LATE_MS = 4000;

/** When a value that has arrived is read again: always, or only while a test of it holds. */
export type Repeat<Value> = true | ((value: Value) => boolean);

export interface ReaderOptions<Value> {
  readonly load: (signal: AbortSignal) => Promise<Value>;
  readonly repeat: Repeat<Value>;
  readonly onValue: (value: Value) => void;
  readonly onTrouble: (trouble: string) => void;
}

/** Reads one thing while the page is visible. A read that fails is tried again by itself. */
export class Reader<Value> {
  private round: AbortController | undefined;
  private timer: number | undefined;

  constructor(private readonly options: ReaderOptions<Value>) {}

  /** Reads now. A read that is under way is given up. */
  async read(): Promise<void> {
    const { load, repeat, onValue, onTrouble } = this.options;
    // Calls to a silent server would otherwise take all of the browser's few connections.
    this.stop();
    const { signal } = (this.round = new AbortController());
    // Figures that claim to be live must say when they no longer are.
    if (repeat === true) this.timer = window.setTimeout(onTrouble, LATE_MS, 'No answer yet.');
    try {
      const value = await load(signal);
      if (signal.aborted) return;
      onValue(value);
      this.plan(repeat === true || repeat(value));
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

  private plan(isDue: boolean): void {
    clearTimeout(this.timer);
    if (!isDue) return;
    this.timer = window.setTimeout(
      () => (document.hidden ? this.plan(true) : void this.read()),
      PERIOD_MS,
    );
  }
}
