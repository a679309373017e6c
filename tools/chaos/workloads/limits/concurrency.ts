import type { Report } from '../../report.js';
import type { Run } from '../tasks/history.js';

/** Judges runs by live holders that share `limit` slots. Each held its slot from start to end. */
export function checkConcurrency(runs: Run[], limit: number, whose: string, report: Report): void {
  let running: Run[] = [];
  for (const run of runs.toSorted((a, b) => a.from - b.from)) {
    running = [...running.filter(({ to }) => to > run.from), run];
    report.count(`limits: starts in ${whose} last slot`, Number(running.length === limit));
    if (running.length <= limit) continue;
    const spans = running.map(({ app, from, to }) => `${app.name} from ${from} to ${to}`);
    report.violation(`limits: over ${whose} concurrency`, spans.join(', '));
  }
}
