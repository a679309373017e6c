import { sleep } from '../../async/timers.js';
import { CallError, isOutage } from '../../redis/call-error.js';
import { POP_JOBS } from '../../store/scripts/pop-jobs.js';
import type { RawEntry } from '../../wire/fields.js';
import type { ReadStrategy } from './read-strategy.js';

const POLL_PERIOD = 250;

/** Moving a list's last job onto its own end waits for a job, and removes nothing. */
export function queueIntake(list: string): ReadStrategy {
  return async (group, reader, count) => {
    const jobs = await group.run<RawEntry[]>(POP_JOBS, [count], reader);
    if (jobs.length > 0) return jobs;
    try {
      await reader.call('blmove', [list, list, 'RIGHT', 'RIGHT', reader.blockTime / 1000]);
    } catch (error) {
      // A full Redis refuses the move, and must still be drained.
      if (!(error instanceof CallError) || isOutage(error)) throw error;
      await sleep(POLL_PERIOD);
    }
    return [];
  };
}
