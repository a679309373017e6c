import type { Report } from '../../report.js';
import type { Failovers } from '../../topologies/failovers.js';
import type { History, Run } from './history.js';

/** Judges the runs of one key, whose tasks are given in stream order. */
export function checkOrder(line: History[], failovers: Failovers, report: Report): void {
  checkStarts(line, failovers, report);

  const runs = line.flatMap((history, place) =>
    liveRuns(history, failovers).map((run) => ({ ...run, place, message: history.message })),
  );
  const total = line.reduce((sum, history) => sum + history.runs.length, 0);
  report.count('ordered: runs by live holders', runs.length);
  report.count('ordered: runs whose lease was in doubt', total - runs.length);

  runs.sort((a, b) => a.from - b.from || a.place - b.place);
  runs.forEach((run, index) => {
    const last = runs[index - 1];
    if (!last) return;
    const pair = `task ${run.message} in ${run.app.name} at ${run.from}, after task ${last.message} in ${last.app.name} from ${last.from} to ${last.to}`;
    if (run.from < last.to) report.violation('ordered: overlap', pair);
    if (run.place < last.place) report.violation('ordered: went back', pair);
  });
}

/** No lost lease excuses a start before every earlier task has finished. */
function checkStarts(line: History[], failovers: Failovers, report: Report): void {
  let freeAt = 0;
  for (const { message, runs, letters, finishedAt } of line) {
    const early = runs.find(({ from }) => from < freeAt && !failovers.mayHaveUndone(from));
    if (early) report.violation('ordered: inversion', `task ${message} at ${early.from}`);
    // A letter that a failover undid has freed the key once, before the letter that stayed.
    const wasUndone = letters.length > 0 && runs.some(({ to }) => failovers.mayHaveUndone(to));
    if (!wasUndone) freeAt = Math.max(freeAt, finishedAt);
  }
}

/** The runs whose process surely held the message. */
export function liveRuns({ runs }: History, failovers: Failovers): Run[] {
  return runs.filter(
    ({ app, from, to }) => !app.wasSilentAround(from, to) && !failovers.mayHaveUndone(from),
  );
}
