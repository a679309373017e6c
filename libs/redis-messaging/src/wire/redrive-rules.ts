import type { Decision } from './journal-lines.js';
import type { StepRecord } from './step-record.js';

/** What a redrive does to each record of a journal. */
export interface Redrive {
  /** The message stopped with no decision, so it goes on from where it was. */
  readonly isKept: boolean;
  /** Whether the step or wait starts afresh. */
  forgets(step: StepRecord): boolean;
  /** Whether it is a wait that starts afresh only to read its signal again. */
  rereads(step: StepRecord): boolean;
  /** Whether its failed children run again. */
  reopens(step: StepRecord): boolean;
}

/**
 * @param causes The timeouts, unreadable signals and failed children that the message stopped for.
 * @param hasVersion Without a version line, the journal is from format 1 or 2, whose redrives forget more.
 */
export function redriveOf(
  steps: readonly StepRecord[],
  decision: Decision | undefined,
  causes: readonly string[],
  hasVersion: boolean,
): Redrive {
  const isKept = hasVersion && !decision;
  const work = steps.filter(({ wait, undo }) => !wait && !undo);
  const lastFinishedAt = Math.max(...work.map(({ endedAt = 0 }) => endedAt));
  const lastCutShortAt = Math.max(...work.map(({ isOpen, beganAt }) => (isOpen ? beganAt : 0)));

  // If work stands on a timeout, as after a cooling-off period, a late signal must not change the path.
  const isStaleWait = ({ name, wait, value, endedAt = Infinity }: StepRecord): boolean =>
    wait?.canTimeOut === true &&
    (causes.includes(name) || (!isKept && value === undefined && endedAt >= lastFinishedAt));

  // The undo went past this step's throw, and no work that relies on the throw is left.
  const isPassedThrow = ({
    threwAt = 0,
    isOpen,
    endedAt,
    generation,
    outer,
  }: StepRecord): boolean =>
    decision !== undefined &&
    decision.passes !== 'none' &&
    !(isOpen || endedAt || generation !== undefined || outer !== undefined) &&
    threwAt > Math.max(lastFinishedAt, lastCutShortAt, 0);

  return {
    isKept,
    forgets: (step) => step.undo !== undefined || isStaleWait(step) || isPassedThrow(step),
    rereads: (step) => hasVersion && isStaleWait(step) && step.value !== undefined,
    reopens: ({ name, children, endedAt }) =>
      children?.outcomes?.some(({ reason }) => reason !== undefined) === true &&
      (causes.includes(name) || !(isKept || endedAt)),
  };
}
