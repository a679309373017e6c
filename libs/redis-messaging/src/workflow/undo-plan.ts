import type { Passes } from '../wire/journal-lines.js';
import type { Journal } from '../wire/journal.js';
import type { ChildrenRecord, StepRecord } from '../wire/step-record.js';

/** What can be undone of a message. */
export interface UndoPlan {
  /** In the order in which to undo them. */
  readonly steps: readonly StepRecord[];
  /**
   * The last step whose work may be permanent, and why. Nothing that began before it ended is
   * undone.
   */
  readonly barrier: { readonly name: string; readonly why: string } | undefined;
}

/** @param runningAgain The steps with a failed child that may have been redriven on its own. */
export function planUndo(
  journal: Journal,
  runningAgain: ReadonlySet<string> = new Set(),
): UndoPlan {
  const pending = journal.undoable(false).sort((a, b) => b.beganAt - a.beganAt);
  const begun = pending.filter(({ undo }) => undo === 'begun');
  if (journal.isFinishingUndo) return { steps: begun, barrier: undefined };

  const { passes = 'thrown' } = journal.decision ?? {};
  let [barrier, barrierEnd]: [UndoPlan['barrier'], number] = [undefined, 0];
  for (const step of journal.steps.values()) {
    const why = runningAgain.has(step.name)
      ? 'a child of it may have run again'
      : whyItStands(step, passes);
    const end = step.endedAt ?? step.threwAt ?? Infinity;
    if (why && end >= barrierEnd) [barrier, barrierEnd] = [{ name: step.name, why }, end];
  }
  if (passes === 'all') return { steps: pending, barrier };
  return {
    steps: pending.filter((step) => step.undo === 'begun' || step.beganAt > barrierEnd),
    barrier,
  };
}

/** The finished steps and sets of children whose work remains in effect. */
export function standingSteps(journal: Journal): string[] {
  return [...journal.steps.values()]
    .filter(({ wait, children, endedAt, undo }) => {
      if (wait || undo === 'done') return false;
      return children ? whyChildrenStand(children, 'thrown') : endedAt;
    })
    .map(({ name }) => name);
}

function whyItStands(step: StepRecord, passes: Passes): string | undefined {
  const { generation, outer, wait, children, endedAt, isOpen, threwAt } = step;
  if (generation !== undefined || outer !== undefined || wait) return undefined;
  if (children) return whyChildrenStand(children, passes);
  if (endedAt) return 'it has finished, and has no undo';
  if (isOpen) return 'it has no undo, and may have finished';
  return threwAt && passes !== 'thrown'
    ? 'it has no undo, and may have taken effect before it threw'
    : undefined;
}

function whyChildrenStand(children: ChildrenRecord, passes: Passes): string | undefined {
  const outcomes = children.outcomes ?? children.earlier ?? [];
  if (outcomes.some(({ reason }) => !reason))
    return 'a child of it has finished, and it has no undo';
  if (outcomes.some(({ hasEffects }) => hasEffects))
    return 'a child of it has done some of its work, and it has no undo';
  return passes !== 'thrown' && outcomes.some(({ hasThrown }) => hasThrown)
    ? 'a child of it may have taken effect before it threw, and it has no undo'
    : undefined;
}
