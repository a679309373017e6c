import { messageOf, READ_TIMEOUT_MS } from './api.js';

export const PERIOD = 2000;
const ANSWER_TIMEOUT_MS = 4000;

/** Reads the figures of one source again and again, while the page is visible. */
export abstract class Poller {
  /** Why the figures are stale, while they are. */
  trouble: string | undefined;
  protected abstract readonly source: string;
  private timer: number | undefined;
  private round: AbortController | undefined;

  constructor(private readonly onChange: () => void) {}

  /** Polls now and from now on. A poll that is under way is superseded. */
  async poll(): Promise<void> {
    // Calls to a silent source would otherwise take all of the browser's few connections.
    this.round?.abort();
    const round = (this.round = new AbortController());
    const report = (trouble: string | undefined): void => {
      if (round !== this.round) return;
      this.trouble = trouble;
      this.onChange();
    };
    clearTimeout(this.timer);
    const silence = `${this.source} or the server is not answering.`;
    const late = setTimeout(report, ANSWER_TIMEOUT_MS, silence);
    const lost = setTimeout(() => round.abort(), READ_TIMEOUT_MS);
    try {
      await this.load(round.signal);
      report(undefined);
    } catch (error) {
      report(messageOf(error));
    }
    clearTimeout(late);
    clearTimeout(lost);
    if (round === this.round && !document.hidden)
      this.timer = window.setTimeout(() => void this.poll(), PERIOD);
  }

  /** Reads the figures, and keeps them unless `signal` has aborted. */
  protected abstract load(signal: AbortSignal): Promise<void>;
}
