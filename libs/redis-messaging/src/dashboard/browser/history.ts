import { useMemo, useRef } from 'preact/hooks';
import type { StreamDetails } from '../../admin/stream-stats.js';
import type { Totals } from '../../admin/triage.js';
import { PERIOD_MS } from './reader.js';

export interface Sample {
  readonly at: number;
  readonly lag: number;
  readonly finished: number;
  /** Messages finished per second since the sample before. */
  readonly rate: number | undefined;
}

const SAMPLES = 150;

/** The last minutes of each group that has been on the screen, for the charts. */
const history = new Map<string, Sample[]>();

export function samplesOf(stream: string, group: string): readonly Sample[] {
  return history.get(keyOf(stream, group)) ?? [];
}

/** Takes a sample of these streams whenever they have been read anew, which is `at`. */
export function useSampling(streams: readonly StreamDetails[], at: number = 0): void {
  useMemo(() => record(streams, at), [at]);
}

/** The samples of the totals. They start anew when a group comes or goes, with all that it has finished. */
export function useTotalSamples(totals: Totals, at: number): readonly Sample[] {
  const last = useRef({ groups: 0, samples: [] as Sample[] });
  return useMemo(() => {
    const groups = Object.values(totals.groups).reduce((sum, each) => sum + each, 0);
    const before = groups === last.current.groups ? last.current.samples : [];
    const samples = extended(before, {
      at,
      lag: totals.lag,
      finished: totals.finished,
    });
    last.current = { groups, samples };
    return samples;
  }, [at]);
}

function record(streams: readonly StreamDetails[], at: number): void {
  for (const [key, samples] of history)
    if (at - (samples.at(-1)?.at ?? 0) > SAMPLES * PERIOD_MS) history.delete(key);
  for (const stream of streams) {
    for (const { name, lag, finished } of stream.groups) {
      const samples = samplesOf(stream.name, name);
      history.set(keyOf(stream.name, name), extended(samples, { at, lag, finished }));
    }
  }
}

function extended(samples: readonly Sample[], now: Omit<Sample, 'rate'>): Sample[] {
  const last = samples.at(-1);
  if (last && now.at < last.at) return [...samples];
  // A rate over a moment would be noise.
  if (last && now.at - last.at < PERIOD_MS / 2)
    return [...samples.slice(0, -1), { ...last, lag: now.lag }];
  const rate = last && (Math.max(now.finished - last.finished, 0) * 1000) / (now.at - last.at);
  return [...samples.slice(1 - SAMPLES), { ...now, rate }];
}

function keyOf(stream: string, group: string): string {
  return JSON.stringify([stream, group]);
}
