import type { StreamDetails } from '../../admin/stream-stats.js';
import type { Page } from '../protocol.js';
import { messageOf, read } from './api.js';
import { route } from './route.js';

export interface Sample {
  readonly at: number;
  readonly lag: number;
  readonly finished: number;
  /** Messages finished per second since the sample before. */
  readonly rate: number | undefined;
}

const PERIOD = 2000;
const ANSWER_TIMEOUT_MS = 4000;
const SAMPLES = 150;

/** Polls the figures, and keeps their last minutes for the charts. */
export class Monitor {
  overview: Page<StreamDetails> | undefined;
  /** Why the figures are stale, while they are. */
  trouble: string | undefined;
  private streams: StreamDetails[] = [];
  private history = new Map<string, Sample[]>();
  private timer: number | undefined;
  private round = 0;

  constructor(private readonly onChange: () => void) {}

  stream(name: string): StreamDetails | undefined {
    return this.streams.find((stream) => stream.name === name);
  }

  samples(stream: string, group: string): Sample[] {
    return this.history.get(keyOf(stream, group)) ?? [];
  }

  /** Polls now and from now on. A poll that is under way is superseded. */
  async poll(): Promise<void> {
    const round = ++this.round;
    const report = (trouble: string | undefined): void => {
      if (round !== this.round) return;
      this.trouble = trouble;
      this.onChange();
    };
    clearTimeout(this.timer);
    const late = setTimeout(report, ANSWER_TIMEOUT_MS, 'Redis or the server is not answering.');
    try {
      const { stream, from } = route();
      const overview = await read('overview', { after: from });
      const streams = [...overview.items];
      if (stream && !streams.some(({ name }) => name === stream))
        streams.push(await read('stream', { stream }));
      if (round === this.round) this.record(overview, streams);
      report(undefined);
    } catch (error) {
      report(messageOf(error));
    }
    clearTimeout(late);
    if (round === this.round && !document.hidden)
      this.timer = window.setTimeout(() => void this.poll(), PERIOD);
  }

  private record(overview: Page<StreamDetails>, streams: StreamDetails[]): void {
    const at = Date.now();
    const history = new Map<string, Sample[]>();
    for (const stream of streams) {
      for (const { name, lag, finished } of stream.groups) {
        const samples = this.samples(stream.name, name).slice(-SAMPLES);
        const last = samples.at(-1);
        const rate = last && (Math.max(finished - last.finished, 0) * 1000) / (at - last.at);
        // A rate over a moment would be noise.
        if (!last || at - last.at >= PERIOD / 2) samples.push({ at, lag, finished, rate });
        history.set(keyOf(stream.name, name), samples);
      }
    }
    this.overview = overview;
    this.streams = streams;
    this.history = history;
  }
}

function keyOf(stream: string, group: string): string {
  return JSON.stringify([stream, group]);
}
