import { Semaphore } from '../../async/semaphore.js';
import { WaitGroup } from '../../async/wait-group.js';
import type { Delivery } from '../../store/delivery.js';

/** A message runs alone once this many processes have died with it. Most deaths are innocent. */
const CRASHES_BEFORE_ISOLATION = 2;

export function isSuspect(delivery: Delivery): boolean {
  return delivery.crashes >= CRASHES_BEFORE_ISOLATION;
}

/** Lets a message that may have killed its processes run with no other stream handler beside it. */
export class Isolation {
  /** The ordinary runs of every consumer in this process. */
  readonly runs = new WaitGroup();
  /** Called when ordinary runs may start again. */
  readonly onOpen = new Set<() => void>();
  private readonly turns = new Semaphore(1);
  private suspects = 0;

  get isOpen(): boolean {
    return this.suspects === 0;
  }

  async alone(task: () => Promise<void>): Promise<void> {
    this.suspects++;
    await this.turns.run(() => this.runs.idle().then(task));
    if (--this.suspects === 0) for (const wake of this.onOpen) wake();
  }
}
