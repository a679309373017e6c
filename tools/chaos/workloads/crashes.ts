import type { Silence } from '../app-process.js';
import type { Fleet } from '../fleet.js';
import { LEASE } from '../timings.js';
import type { Letter, Mark } from './redis-view.js';

const DEATHS = 5;

/** Decides whether a `'crashed'` letter was earned. A mark lasts a lease first, so polling sees it. */
export class Crashes {
  private readonly lastMarks = new Map<string, { consumer: string; seenAt: number }>();
  /** A process marks one message at a time, so one silence explains one letter. */
  private readonly spent = new Set<Silence>();

  constructor(private readonly fleet: Fleet) {}

  note(marks: Mark[]): void {
    for (const { group, entryId, consumer } of marks) {
      const key = `${group} ${entryId}`;
      if (this.lastMarks.get(key)?.consumer === consumer) continue;
      this.lastMarks.set(key, { consumer, seenAt: Date.now() });
    }
  }

  /** For a workload in which only a doomed message fails every attempt. */
  isEarned(letter: Letter, isDoomed: boolean): boolean {
    if (letter.reason === 'crashed') return this.objectionTo(letter) === undefined;
    return letter.reason === 'failed' && isDoomed;
  }

  /** Why the letter should not exist, if it shouldn't. */
  objectionTo({ group, entryId, message, time }: Letter): string | undefined {
    const workers = this.fleet.processes.filter(({ role }) => role === 'worker');
    const inItsLife = workers
      .flatMap(({ silences }) => silences)
      .filter(({ from, to }) => to >= parseInt(entryId) && from <= time);
    if (inItsLife.length < DEATHS) return `workers fell silent only ${inItsLife.length} times`;

    const mark = this.lastMarks.get(`${group} ${entryId}`);
    const holder = mark && workers.findLast((app) => app.owns(mark.consumer));
    if (!holder) return 'it was never marked to run alone';

    const silence = holder.silences.find((one) => {
      const { culprit, to } = one;
      const isAnothers = culprit && (culprit.message !== message || culprit.group !== group);
      const isInTime = inItsLife.includes(one) && to >= mark.seenAt - 2 * LEASE;
      return isInTime && !isAnothers && !this.spent.has(one);
    });
    if (!silence) return `${holder.name} held it alone, and neither died of it nor was struck`;
    this.spent.add(silence);
    return undefined;
  }
}
