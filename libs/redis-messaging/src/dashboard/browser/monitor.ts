import type { StreamDetails } from '../../admin/stream-stats.js';
import type { Page } from '../protocol.js';
import { read } from './api.js';
import { PERIOD, Poller } from './poller.js';
import { route } from './route.js';

export interface Sample {
  readonly at: number;
  readonly lag: number;
  readonly finished: number;
  /** Messages finished per second since the sample before. */
  readonly rate: number | undefined;
}

const SAMPLES = 150;

/** Polls the figures, and keeps their last minutes for the charts. */
export class Monitor extends Poller {
  overview: Page<StreamDetails> | undefined;
  protected readonly source = 'Redis';
  private streams: StreamDetails[] = [];
  private history = new Map<string, Sample[]>();

  stream(name: string): StreamDetails | undefined {
    return this.streams.find((stream) => stream.name === name);
  }

  samples(stream: string, group: string): Sample[] {
    return this.history.get(keyOf(stream, group)) ?? [];
  }

  protected async load(signal: AbortSignal): Promise<void> {
    const { stream, from } = route();
    const overview = await read('overview', { after: from }, signal);
    const streams = [...overview.items];
    if (stream && !streams.some(({ name }) => name === stream))
      streams.push(await read('stream', { stream }, signal));
    if (!signal.aborted) this.record(overview, streams);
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
