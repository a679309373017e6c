import { randomBytes } from 'node:crypto';
import type { StepRecord } from '../wire/step-record.js';
import type { Workflow } from './workflow.js';

/**
 * Keeps a failed child from running beside its parent's fallback. The child's dead letter is locked
 * before the handler gets the failure, and released if the handler throws without going on.
 */
export class LetterLocks {
  /** A run releases only its own locks, so a run that has lost its lease can't release a later run's. */
  private readonly owner = randomBytes(6).toString('hex');
  /** The locked steps, and how many checkpoints the handler had called when it got each error. */
  private readonly locked = new Map<StepRecord, number>();

  constructor(private readonly workflow: Workflow) {
    workflow.run.onThrow = () => void workflow.activity.during(this.release());
  }

  /** If a child has been redriven since it failed, the run starts over and waits for it again. */
  async lock(step: StepRecord): Promise<void> {
    const { workflow } = this;
    const { host, run, journal, writer } = workflow;
    const children = step.children!;
    if (children.isLocked && journal.hasBegunAfter(step)) return;
    const isLocked = await host.lockFailedChildren(run.signal, children, 'lock', this.owner);
    // A journal of format 2 has no line for the lock.
    const hasGoneOn = children.isLocked ?? (!journal.isParallel && journal.hasBegunAfter(step));
    if (!isLocked && !hasGoneOn) {
      // Release the letters that were locked before the redriven child was found.
      await this.unlock(step);
      await writer.save(JSON.stringify({ reopened: children.set.children }));
      return workflow.startOver();
    }
    if (!children.isLocked) writer.noteFirst({ locked: children.set.children });
    this.locked.set(step, workflow.calls);
  }

  private async release(): Promise<void> {
    const { run, journal, writer, calls } = this.workflow;
    try {
      for (const [step, callsThen] of this.locked) {
        if (run.isHalted || callsThen !== calls || journal.hasBegunAfter(step)) continue;
        writer.note({ unlocked: step.children!.set.children });
        await this.unlock(step);
      }
    } catch {
      // The run has been stopped. The letters stay locked, which is safe.
    }
  }

  /** Throws if the message is no longer this run's, since a later run may rely on the locks. */
  private async unlock({ children }: StepRecord): Promise<void> {
    const { host, run, writer } = this.workflow;
    await writer.write({ kind: 'check' });
    await host.lockFailedChildren(run.signal, children!, 'unlock', this.owner);
  }
}
