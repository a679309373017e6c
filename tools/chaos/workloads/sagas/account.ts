import { Kind, type LedgerRecord } from '../../ledger.js';
import { type StepName, STEPS } from './plan.js';

/**
 * What the provider holds for one step of one order. A key counts once however often it is sent,
 * and an undo voids its key for good, whether or not the effect has landed yet.
 */
export class Account {
  /** When each key was first sent, and first voided. */
  private readonly landed = new Map<number, number>();
  private readonly voided = new Map<number, number>();

  constructor(step: StepName, records: readonly LedgerRecord[]) {
    for (const { kind, group, value: key, time } of records) {
      if (kind !== Kind.EffectLanded && kind !== Kind.EffectVoided) continue;
      const times = kind === Kind.EffectLanded ? this.landed : this.voided;
      if (STEPS[group] === step) times.set(key, Math.min(time, times.get(key) ?? time));
    }
  }

  /** How many effects stand at the end. */
  get standing(): number {
    return [...this.landed.keys()].filter((key) => !this.voided.has(key)).length;
  }

  /** Whether two effects ever stood at once. */
  get wasDoubled(): boolean {
    const spans = [...this.landed]
      .map(([key, from]) => ({ from, to: this.voided.get(key) ?? Infinity }))
      .filter(({ from, to }) => from < to)
      .sort((a, b) => a.from - b.from);
    return spans.some(({ from }, index) => index > 0 && from < spans[index - 1]!.to);
  }

  undosUntil(time: number): number {
    return [...this.voided.values()].filter((at) => at <= time).length;
  }
}
