import { performance } from 'node:perf_hooks';
import { Alarm } from '../../async/alarm.js';
import type { Limit } from './limit.js';

/** A consumer, as far as isolation knows it. */
export interface IsolationMember {
  /** Names its handler. */
  readonly label: string;
  readonly wake: () => void;
}

/**
 * Lets one message run with no other stream handler running in this process. This is the last
 * resort for finding what kills a process. Afterwards, other work gets an equal amount of time
 * before the next message runs alone.
 */
export class Isolation implements Limit {
  readonly members = new Set<IsolationMember>();
  /** Who runs alone, or waits for the other runs to end. */
  holder: IsolationMember | undefined;
  private runs = 0;
  private heldSince = 0;
  private readonly othersTurn = new Alarm(() => this.wakeAll());

  acquire(wanted: number): number {
    if (this.holder) return 0;
    this.runs++;
    return wanted;
  }

  release(): void {
    if (--this.runs === 0) this.holder?.wake();
  }

  /**
   * Stops other runs from starting, unless another member holds the isolation or it is other work's
   * turn. Returns whether `member` is now alone.
   */
  enter(member: IsolationMember): boolean {
    if (!this.holder && !this.othersTurn.isSet) {
      this.holder = member;
      this.heldSince = performance.now();
    }
    return this.holder === member && this.runs === 0;
  }

  exit(member: IsolationMember): void {
    if (this.holder !== member) return;
    this.holder = undefined;
    this.othersTurn.ringIn(performance.now() - this.heldSince);
    this.wakeAll();
  }

  remove(member: IsolationMember): void {
    this.members.delete(member);
    this.exit(member);
    if (this.members.size === 0) this.othersTurn.cancel();
  }

  private wakeAll(): void {
    for (const { wake } of this.members) wake();
  }
}
