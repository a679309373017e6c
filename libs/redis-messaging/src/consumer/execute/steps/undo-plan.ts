import type { Journal, StepRecord } from '../../../wire/journal.js';

/** What can be undone of a message. */
export interface UndoPlan {
  /** In the order in which to undo them. */
  readonly steps: readonly StepRecord[];
  /** The last step whose work stands for good, and why. Nothing that began before its end is undone. */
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

  let [barrier, barrierEnd]: [UndoPlan['barrier'], number] = [undefined, 0];
  for (const step of journal.steps.values()) {
    const why = runningAgain.has(step.name)
      ? 'a child of it may have run again'
      : whyItStands(step);
    const end = step.endedAt ?? Infinity;
    if (why && end >= barrierEnd) [barrier, barrierEnd] = [{ name: step.name, why }, end];
  }
  return {
    steps: pending.filter((step) => step.undo === 'begun' || step.beganAt > barrierEnd),
    barrier,
  };
}

function whyItStands({ generation, wait, children, endedAt }: StepRecord): string | undefined {
  if (generation !== undefined || wait) return undefined;
  if (!children)
    return endedAt ? 'it has finished, and has no undo' : 'it has no undo, and may have finished';
  const outcomes = children.outcomes ?? children.earlier ?? [];
  if (outcomes.some(({ reason }) => !reason))
    return 'a child of it has finished, and it has no undo';
  return outcomes.some(({ hasEffects }) => hasEffects)
    ? 'a child of it has done some of its work, and it has no undo'
    : undefined;
}
