import type { AppProcess } from '../../app-process.js';
import { Kind, type LedgerRecord } from '../../ledger.js';
import type { Letter } from '../redis-view.js';

export interface Run {
  readonly app: AppProcess;
  /** Its entry's id, by `packId`. */
  readonly id: number;
  readonly from: number;
  /** The same as `from` where its process died in it. */
  to: number;
  hasSucceeded: boolean;
}

/** All that the ledgers and the dead letters say of one task in one lane. */
export class History {
  readonly runs: Run[] = [];
  readonly letters: Letter[] = [];
  wasAccepted = false;
  wasNotSent = false;

  constructor(readonly message: number) {}

  get successes(): Run[] {
    return this.runs.filter(({ hasSucceeded }) => hasSucceeded);
  }

  /** When it first succeeded or became a dead letter. `Infinity` if it never did. */
  get finishedAt(): number {
    return Math.min(...this.successes.map(({ to }) => to), ...this.letters.map(({ time }) => time));
  }

  read({ kind, time, value }: LedgerRecord, app: AppProcess): void {
    if (kind === Kind.TaskAccepted) this.wasAccepted = true;
    else if (kind === Kind.TaskNotSent) this.wasNotSent = true;
    else if (kind === Kind.TaskBegan) {
      this.runs.push({ app, id: value, from: time, to: time, hasSucceeded: false });
    } else {
      const run = this.runs.find((one) => one.app === app && one.to === one.from)!;
      run.to = time;
      run.hasSucceeded = kind === Kind.TaskDone;
    }
  }
}
