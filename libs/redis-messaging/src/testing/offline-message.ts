import { performance } from 'node:perf_hooks';
import { completionOf } from '../async/completion.js';
import { Deferred } from '../async/deferred.js';
import { Executor } from '../consumer/execute/executor.js';
import type { GivenUp, Outcome } from '../consumer/execute/outcome.js';
import type { HandlerContext, StreamHandlerDefinition } from '../consumer/handler-definition.js';
import type { Engine } from '../engine.js';
import { Delivery } from '../store/delivery.js';
import type { FencedWrite, Writer } from '../store/scripts/write-journal.js';
import { describeFailure } from '../wire/failure.js';
import type { Fields } from '../wire/fields.js';
import { CANCELLATION } from '../wire/job.js';
import type { JournalLine } from '../wire/journal-lines.js';
import { Journal } from '../wire/journal.js';
import type { WorkflowHost } from '../workflow/host.js';
import { WorkflowInvoker } from '../workflow/workflow-invoker.js';

/** A message that the real executor runs with no Redis. Its journal is in memory, and none of its waits ends. */
export class OfflineMessage {
  /** What the handler last returned. */
  returned: unknown;

  constructor(
    private readonly engine: Engine,
    private readonly handler: StreamHandlerDefinition,
    private readonly id: string,
    private readonly fields: Fields,
    private lines: string,
  ) {}

  get journal(): Journal {
    return new Journal(this.lines);
  }

  run(failures: number): Promise<Outcome> {
    const delivery = Object.assign(Delivery.read(this.id, this.fields), {
      failures,
      steps: this.lines,
    });
    const call = async (input: unknown, context?: HandlerContext): Promise<unknown> =>
      (this.returned = await completionOf(() => this.handler.call(input, context)));
    const ended = new Deferred<Outcome>();
    const handler = { ...this.handler, call };
    const executor = new Executor(handler, {
      newInvoker: (parts) => new WorkflowInvoker(handler, this.newHost(), parts),
      maxMessageBytes: this.engine.runtime.settings.maxMessageBytes,
      abandonAfter: 0,
      telemetry: undefined,
      now: () => 0,
      warn: () => undefined,
      isStillInStream: async () => true,
      settle: (_delivery, outcome) => ended.resolve(outcome),
      ended: () => executor.stop(),
      // In an app, a broken backoff function is only logged. A test should fail of it.
      reportBadBackoff: ended.reject,
    });
    executor.start([delivery], performance.now());
    return ended.promise;
  }

  /** Runs the undos of a message that has been given up, if it has any. */
  async undo({ reason, error, passes }: GivenUp): Promise<Outcome | undefined> {
    const { journal } = this;
    if (!passes || !journal.hasUndo) return undefined;
    for (const { children } of journal.steps.values()) {
      const outcomes = Array.from(
        { length: children?.set.total ?? 0 },
        () => ({ reason: 'cancelled', error: CANCELLATION }) as const,
      );
      if (children) this.append({ ended: children.set.children, outcomes });
    }
    this.append({ undoing: reason, attempts: 0, error: describeFailure(error), passes });
    return this.run(0);
  }

  private newHost(): WorkflowHost {
    const { runtime, childJobs } = this.engine;
    return {
      maxMessageBytes: runtime.settings.maxMessageBytes,
      sourceOf: (contract) => runtime.sourceOf(contract),
      whenLeasesRenewed: () => undefined,
      saveLines: async (_delivery, lines) => (this.lines += lines),
      writeJournal: async (_delivery, write) => this.write(write),
      checkWaits: async (_delivery, _waits, notes) => {
        this.lines += notes;
        return '';
      },
      backoffAfter: (backoff, attempt, error) => backoff(attempt, error),
      reportRetry: () => undefined,
      // `deliver` gives a wait's outcome as a step's result, which would stop an undo.
      noteReplay: ({ name, isWait, undo }, journal) => {
        if (isWait && !undo && !journal.steps.get(name)?.wait)
          this.append({ wait: name, since: 0, until: 0 });
      },
      wakeEarly: () => undefined,
      updateJob: async () => 0,
      draftChildren: (...call) => childJobs.draft(...call),
      submitChildren: async () => true,
      holdChildren: async () => true,
      retireChildren: async () => undefined,
    };
  }

  private write(write: FencedWrite & Writer): string {
    this.lines += write.notes;
    if (write.kind === 'check') return '';
    if (write.kind === 'children') return this.append(JSON.parse(write.line) as JournalLine);
    const generation = write.kind === 'begin' ? write.generation : undefined;
    return this.append({ [write.kind]: JSON.parse(write.name), generation } as JournalLine);
  }

  private append(line: JournalLine): string {
    const text = `${JSON.stringify(line)}\n`;
    this.lines += text;
    return text;
  }
}
