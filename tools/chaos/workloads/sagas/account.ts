import { Kind, type LedgerRecord } from '../../ledger.js';
import { type StepName, STEPS } from './plan.js';

/**
 * What the providers hold for some steps of one order. A key counts once however often it is sent,
 * and an undo voids its key for good, whether or not the effect has landed yet.
 */
export class Account {
  /** When each key was first sent, first had its effect, and was first voided. */
  readonly asked: ReadonlyMap<number, number>;
  readonly landed: ReadonlyMap<number, number>;
  readonly voided: ReadonlyMap<number, number>;
  readonly hasFailedUndo: boolean;

  /** @param records In the order of their times. */
  constructor(steps: readonly StepName[], records: readonly LedgerRecord[]) {
    const firstOf = (wanted: Kind): Map<number, number> =>
      new Map(
        records
          .filter(({ kind, group }) => kind === wanted && steps.includes(STEPS[group]!))
          .toReversed()
          .map(({ value, time }) => [value, time]),
      );
    this.asked = firstOf(Kind.EffectAsked);
    this.landed = firstOf(Kind.EffectLanded);
    this.voided = firstOf(Kind.EffectVoided);
    this.hasFailedUndo = firstOf(Kind.UndoFailed).size > 0;
  }

  /** How many effects stand at the end. */
  get standing(): number {
    return this.standingAt(Number.MAX_VALUE);
  }

  /** Whether a call was made that no undo has followed. Its caller can't know that it did nothing. */
  get isOpen(): boolean {
    return [...this.asked.keys()].some((key) => !this.voided.has(key));
  }

  /** Whether two effects ever stood at once. */
  get wasDoubled(): boolean {
    const spans = [...this.landed]
      .map(([key, from]) => ({ from, to: this.voided.get(key) ?? Infinity }))
      .filter(({ from, to }) => from < to)
      .sort((a, b) => a.from - b.from);
    return spans.some(({ from }, index) => index > 0 && from < spans[index - 1]!.to);
  }

  standingAt(time: number): number {
    return [...this.landed].filter(
      ([key, from]) => from <= time && time < (this.voided.get(key) ?? Infinity),
    ).length;
  }

  undosUntil(time: number): number {
    return [...this.voided.values()].filter((at) => at <= time).length;
  }
}
