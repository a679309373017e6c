import type { Row, Target } from '../rows.js';
import { type Results, summaryOf } from './results.js';

export interface Verdict {
  /** The ratio of the medians, or our median where there is nothing to compare with. */
  value?: number;
  outcome: 'met' | 'missed' | 'reported' | 'not measured';
}

export function judge(results: Results, row: Row, { metric, against, limit }: Target): Verdict {
  const ours = summaryOf(results, row.ours, metric)?.median;
  const theirs = against ? summaryOf(results, against.entry, metric)?.median : 1;
  if (ours === undefined || theirs === undefined) return { outcome: 'not measured' };
  const value = ours / theirs;
  if (!limit) return { value, outcome: 'reported' };
  const holds = {
    'at least': value >= limit.value,
    'at most': value <= limit.value,
    below: value < limit.value,
    within: Math.min(value, 1 / value) >= 1 - limit.value,
  };
  return { value, outcome: holds[limit.bound] ? 'met' : 'missed' };
}
