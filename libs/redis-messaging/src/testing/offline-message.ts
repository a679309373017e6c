import { performance } from 'node:perf_hooks';
import { completionOf } from '../async/completion.js';
import { Deferred } from '../async/deferred.js';
import { within } from '../async/timers.js';
import { Executor } from '../consumer/execute/executor.js';
import { backoffAfter, type GivenUp, type Outcome } from '../consumer/execute/outcome.js';
import type { HandlerContext, StreamHandlerDefinition } from '../consumer/handler-definition.js';
import type { Engine } from '../engine.js';
import { Delivery } from '../store/delivery.js';
import { describeFailure } from '../wire/failure.js';
import type { Fields } from '../wire/fields.js';
import { Salts } from '../wire/salts.js';
import type { BatchMember } from '../workflow/batch-member.js';
import type { WorkflowHost } from '../workflow/host.js';
import type { MessageContext } from '../workflow/message-context.js';
import { WorkflowInvoker } from '../workflow/workflow-invoker.js';
import { GOING_ON_MS } from './going-on.js';
import type { OfflineJournal } from './offline-journal.js';

/** A message that the real executor runs with no Redis. */
export class OfflineMessage {
  /** What the handler last returned. */
  returned: unknown;
  /** The steps and waits that the handler has called. */
  readonly reached = new Set<string>();

  constructor(
    private readonly engine: Engine,
    private readonly handler: StreamHandlerDefinition,
    readonly entry: { id: string; fields: Fields; hasRun: boolean },
    readonly journal: OfflineJournal,
  ) {}

  /** Runs it until it ends, fails or waits. If it is given up with a decision, that includes its undos. */
  async play(failures: number): Promise<Outcome> {
    const isUndoing = this.journal.read().decision !== undefined;
    const woken = new Deferred();
    const outcome = await this.run(failures, woken);
    this.journal.dropEndedSets();
    if (outcome.next === 'release' && isUndoing) return this.play(0);
    if (outcome.next === 'suspend') {
      const isWoken = outcome.recheckIn !== undefined && (await within(GOING_ON_MS, woken.promise));
      return isWoken ? this.play(0) : outcome;
    }
    return outcome.next === 'dead-letter' && !isUndoing ? this.giveUp(outcome) : outcome;
  }

  private async giveUp(outcome: GivenUp): Promise<Outcome> {
    const { journal } = this;
    const { reason, error, passes, causes = [] } = outcome;
    if (causes.length > 0) journal.add({ blamed: causes });
    if (!passes) return outcome;
    journal.add({ undoing: reason, attempts: 0, error: describeFailure(error), passes });
    journal.cancelChildren();
    if (!journal.read().hasUndo) return outcome;
    const undone = await this.play(0);
    // If all went well, the test gets the error as it was thrown.
    return journal.read().undoable(false).length === 0 ? outcome : undone;
  }

  private run(failures: number, woken: Deferred): Promise<Outcome> {
    const { id, fields, hasRun } = this.entry;
    const steps = this.journal.lines;
    const delivery = Object.assign(Delivery.read(id, fields), { failures, hasRun, journal: steps });
    const ended = new Deferred<Outcome>();
    const handler = { ...this.handler, call: this.call.bind(this) };
    // In an app, a broken backoff function is only logged. A test should fail of it.
    const host = this.newHost(woken, ended.reject);
    const executor = new Executor(handler, {
      newInvoker: (parts) => new WorkflowInvoker(handler, host, parts),
      maxMessageBytes: host.maxMessageBytes,
      cipher: this.engine.runtime.cipherOf(handler.source.keys),
      abandonAfter: 0,
      telemetry: undefined,
      now: () => 0,
      warn: () => undefined,
      isStillInStream: async () => true,
      settle: (_delivery, outcome) => ended.resolve(outcome),
      ended: () => executor.stop(),
      reportBadBackoff: ended.reject,
    });
    executor.start([delivery], performance.now());
    return ended.promise;
  }

  private async call(input: unknown, context?: HandlerContext): Promise<unknown> {
    this.intercept((context as MessageContext | undefined) ?? (input as BatchMember[])[0]!.ctx);
    return (this.returned = await completionOf(() => this.handler.call(input, context)));
  }

  /** Notes the names that the handler calls, and puts the results that the test wrote in place of their steps' actions. */
  private intercept(ctx: MessageContext): void {
    for (const method of ['step', 'sleep', 'waitFor', 'waitForAny', 'child', 'children'] as const) {
      const real = ctx[method] as (...args: unknown[]) => unknown;
      const value = (name: string, second: unknown, ...rest: unknown[]): unknown => {
        this.reached.add(name);
        return real(name, (method === 'step' && this.journal.standInFor(name)) || second, ...rest);
      };
      Object.defineProperty(ctx, method, { value });
    }
  }

  private newHost(woken: Deferred, onBadBackoff: (error: unknown) => void): WorkflowHost {
    const { journal } = this;
    const { runtime, childJobs } = this.engine;
    return {
      maxMessageBytes: runtime.settings.maxMessageBytes,
      sourceOf: (contract) => runtime.sourceOf(contract),
      whenLeasesRenewed: () => undefined,
      saltsFor: () => Salts.NONE,
      saveLines: async (_delivery, lines) => (journal.lines += lines),
      writeJournal: async (_delivery, write) => journal.write(write),
      checkWaits: async (_delivery, waits, notes) => journal.checkWaits(waits, notes),
      backoffAfter: (...failure) => backoffAfter(...failure, onBadBackoff),
      reportRetry: () => undefined,
      wakeEarly: (_delivery, line) => {
        journal.lines += line;
        woken.resolve();
      },
      updateJob: async () => 0,
      draftChildren: (...call) => childJobs.draft(...call),
      submitChildren: async () => true,
      lockChildren: async () => true,
      lockFailedChildren: async () => true,
      retireChildren: async () => true,
    };
  }
}
