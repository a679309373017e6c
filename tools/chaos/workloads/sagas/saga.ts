import type { AppProcess } from '../../app-process.js';
import { Kind, type LedgerRecord } from '../../ledger.js';
import { LEASE } from '../../timings.js';
import type { Failovers } from '../../topologies/failovers.js';
import type { Entry } from '../redis-view.js';
import { Account } from './account.js';
import { type Act, ACTS, CHARGES, type Order, type StepName, STEPS } from './plan.js';

export interface Sighting extends LedgerRecord {
  readonly app: AppProcess;
}

/** What Redis holds of one order at the end. */
export interface Remains {
  readonly entries: readonly Entry[];
  readonly parts: readonly Entry[];
  readonly letters: readonly Entry[];
  /** Its job's record, whose `version` is the time of its last change. */
  readonly job: Partial<Record<string, string>>;
  readonly jobExpires: boolean;
}

/** An operator's request that has, or may have, taken effect. */
export interface Request {
  readonly time: number;
  /** Unset if it is in doubt. */
  readonly acceptedAt: number | undefined;
}

/** The acts that cancel an order. */
export const CANCELS: readonly Act[] = ['cancel', 'skip', 'discard with undo'];

/** All that the ledgers and Redis say of one order. */
export class Saga {
  readonly charges: Account;
  readonly shipments: Account;
  private readonly sightings: readonly Sighting[];

  constructor(
    readonly order: Order,
    readonly remains: Remains,
    sightings: readonly Sighting[],
    readonly failovers: Failovers,
  ) {
    this.sightings = sightings.toSorted((a, b) => a.time - b.time);
    this.charges = this.account(...CHARGES);
    this.shipments = this.account('ship');
  }

  /** Whether it ran both with and without an unguarded change. */
  get metUnguardedChange(): boolean {
    return new Set(this.all(Kind.OrderRan).map(({ group }) => group)).size > 1;
  }

  /** Whether a worker died, stalled or lost Redis during a run, which may then have begun a step and never called it. */
  get wasCutShort(): boolean {
    const runs = this.all(Kind.OrderRan);
    return runs.some(({ app, time }, index) => {
      const end = (runs[index + 1]?.time ?? time) + LEASE;
      return (
        app.wasDisconnectedIn(time, end) ||
        app.silences.some(({ from, to }) => from <= end && time <= to)
      );
    });
  }

  /** The times at which someone set out to cancel it, its own handler too. */
  get cancels(): number[] {
    return [...this.requests(...CANCELS), ...this.all(Kind.OrderCancelling)].map(
      ({ time }) => time,
    );
  }

  account(...steps: StepName[]): Account {
    return new Account(steps, this.sightings);
  }

  all(...kinds: Kind[]): Sighting[] {
    return this.sightings.filter(({ kind }) => kinds.includes(kind));
  }

  has(kind: Kind): boolean {
    return this.all(kind).length > 0;
  }

  requests(...acts: Act[]): Request[] {
    return this.all(Kind.OrderRequested).flatMap(({ group, value, time, app }) => {
      if (!acts.includes(ACTS[group]!)) return [];
      const answer = this.all(Kind.RequestAccepted, Kind.RequestRefused).find(
        (one) => one.value === value,
      );
      // A request whose reply was lost is sent again, and then finds nothing left to do.
      if (answer?.kind === Kind.RequestRefused && !app.wasDisconnectedIn(time, answer.time))
        return [];
      return { time, acceptedAt: answer?.kind === Kind.RequestAccepted ? answer.time : undefined };
    });
  }

  /** Its history, for whoever looks into a violation. */
  toString(): string {
    const lines = this.sightings.map(({ time, app, kind, group, value }) => {
      const isEffect = kind >= Kind.EffectAsked && kind <= Kind.UndoFailed;
      const isRequest = kind >= Kind.OrderRequested && kind <= Kind.RequestRefused;
      const subject = isEffect ? STEPS[group] : isRequest ? ACTS[group] : group;
      return `${time} ${app.name} ${Kind[kind]} ${subject} ${value}`;
    });
    const { job, letters } = this.remains;
    const journals = letters.map(({ fields }) => fields['_dlq.steps']);
    return [JSON.stringify(this.order), ...lines, JSON.stringify(job), ...journals, ''].join('\n');
  }
}
