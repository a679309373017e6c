import type { Settings } from '../contenders/contender.js';
import type { EntryId } from '../entries.js';
import type { Figures, Metric } from '../trial/trial.js';
import { summarize, type Summary } from './statistics.js';

/** What `--json` writes: every sample, and nothing that can be worked out from them. */
export interface Results {
  machine: string;
  rounds: number;
  rows: string[];
  entries: Partial<Record<EntryId, { settings: Settings; samples: Figures[] }>>;
}

export function summaryOf(results: Results, id: EntryId, metric: Metric): Summary | undefined {
  const values = results.entries[id]?.samples.flatMap((sample) => sample[metric] ?? []);
  return values?.length ? summarize(values) : undefined;
}
