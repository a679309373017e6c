import type { Report } from '../../report.js';
import { PER_KEY } from './plan.js';

const { max, per } = PER_KEY.rateLimit;

/** A logged start. Redis granted it at some time from `addedAt` to `at`, which no ledger shows. */
export interface Start {
  readonly addedAt: number;
  readonly at: number;
  /** Whether its process surely held its slot from the grant on. */
  readonly isLive: boolean;
}

/** Judges the starts of one key, in two ways that hold however long a grant took to arrive. */
export function checkRate(key: string, starts: Start[], report: Report): void {
  for (const from of new Set(starts.map(({ addedAt }) => addedAt))) {
    // These were both added and started in the window, so they were granted in it.
    const { length } = starts.filter(({ addedAt, at }) => addedAt >= from && at < from + per);
    if (length <= max) continue;
    report.violation("limits: over a key's rate", `${length} grants to ${key} from ${from}`);
  }

  const live = starts.filter(({ isLive }) => isLive);
  for (const { at: from } of live) {
    const { length } = live.filter(({ at }) => at >= from && at < from + per);
    report.count("limits: windows at a key's rate limit", Number(length >= max));
    // A start that was granted before the window held one of the key's slots as it opened.
    if (length <= max + PER_KEY.concurrency) continue;
    report.violation("limits: over a key's rate", `${length} starts of ${key} from ${from}`);
  }
}
