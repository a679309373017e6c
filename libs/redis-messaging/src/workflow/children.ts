import { hash, randomBytes } from 'node:crypto';
import type { StreamHandlerDefinition } from '../consumer/handler-definition.js';
import type { Source } from '../contracts/source.js';
import { streamContract } from '../contracts/stream-contract.js';
import { unrecoverable } from '../errors.js';
import { JobFailedError } from '../jobs/job-errors.js';
import { unknownGroup } from '../producer/refusals.js';
import { checkResult } from '../jobs/results.js';
import { invalidOption, mustBe } from '../options/checks.js';
import { checkChildOptions, type CheckedChildOptions } from '../options/job-options.js';
import type { Draft } from '../producer/producer.js';
import { keyIn } from '../wire/entry.js';
import { type Fields, valueIn } from '../wire/fields.js';
import { canRunAgain, DEFAULT_KEEP_MS } from '../wire/job.js';
import type { ChildSet } from '../wire/journal-lines.js';
import type { ChildrenRecord, StepRecord } from '../wire/step-record.js';
import { asMisuse, type Checkpoint } from './checkpoint.js';
import { ChildrenMemory } from './children-memory.js';
import { LetterLocks } from './letter-locks.js';
import type { Waits } from './waits.js';
import type { Workflow } from './workflow.js';

type Settled = PromiseSettledResult<unknown>[];

/** One call of `ctx.child` or `ctx.children`, checked. */
interface Call {
  readonly name: string;
  readonly source: Source;
  readonly payloads: readonly unknown[];
  readonly options: CheckedChildOptions;
}

const MAX_CHILDREN = 10_000;

/** The checkpoints of `ctx.child` and `ctx.children`, for one run. */
export class Children {
  /** The failures that the handler has been given, and how many checkpoints it had called by then. */
  private readonly failures = new Map<
    string,
    { readonly errors: Set<unknown>; readonly calls: number }
  >();
  private locks: LetterLocks | undefined;

  constructor(
    private readonly workflow: Workflow,
    private readonly waits: Waits,
    private readonly handler: StreamHandlerDefinition,
  ) {}

  one(name: string, stream: unknown, payload: unknown, options: unknown): Checkpoint<unknown> {
    const call = this.check('ctx.child', name, stream, [payload], options);
    const resultOf = ([settled]: Settled): unknown => {
      if (settled!.status === 'rejected') throw settled!.reason;
      return settled!.value;
    };
    return this.checkpoint(
      call,
      resultOf,
      ([settled]) => (settled as PromiseFulfilledResult<unknown>).value,
    );
  }

  many(name: string, stream: unknown, payloads: unknown, options: unknown): Checkpoint<unknown> {
    if (!Array.isArray(payloads)) throw mustBe('an array', payloads, 'ctx.children: the payloads');
    if (payloads.length > MAX_CHILDREN) {
      throw invalidOption(
        `ctx.children takes up to ${MAX_CHILDREN} payloads, and "${name}" has ${payloads.length}. Split them over several calls, or give each child more to do.`,
      );
    }
    const call = this.check('ctx.children', name, stream, payloads, options);
    return this.checkpoint(
      call,
      (all) => all,
      (all) => all,
    );
  }

  private check(
    method: string,
    name: string,
    stream: unknown,
    payloads: readonly unknown[],
    options: unknown,
  ): Call {
    const source = this.workflow.host.sourceOf(streamContract(stream, `${method}: the stream`));
    return { name, source, payloads, options: checkChildOptions(options, method) };
  }

  private checkpoint(
    call: Call,
    forHandler: (all: Settled) => unknown,
    forUndo: (all: Settled) => unknown,
  ): Checkpoint<unknown> {
    const {
      name,
      options: { undo },
    } = call;
    const { workflow } = this;
    const { host, run } = workflow;
    // With no set, a test has given the outcome, or the children were never submitted.
    const present = async (step: StepRecord, shape: (all: Settled) => unknown): Promise<unknown> =>
      step.children?.outcomes ? shape(await this.settle(call, step.children)) : step.value;
    return {
      name,
      isWait: true,
      undo:
        undo &&
        (async (step, key) => {
          await undo(await present(step, forUndo), key);
          if (step.children) await host.retireChildren(run.signal, step.children);
        }),
      perform: () => this.perform(call),
      present: (step) => {
        if (!step.children?.isTooLarge) workflow.writer.checkSize(name);
        if (workflow.collector || !step.children?.outcomes?.some(canRunAgain))
          return present(step, forHandler);
        const locking = (this.locks ??= new LetterLocks(workflow)).lock(step);
        return workflow.sequencer.pauseFor(locking).then(() => present(step, forHandler));
      },
    };
  }

  private async perform(call: Call): Promise<void> {
    const { journal, activity } = this.workflow;
    const memory = new ChildrenMemory(call.name);
    await activity.during(this.submit(call, memory).finally(() => memory.release()));
    await this.waits.until(call.name, {
      token: journal.steps.get(call.name)!.children?.set.children,
      signals: [],
    });
  }

  /**
   * Writes the set to the journal before submitting it, so that the children can be found even if
   * this run dies.
   */
  private async submit(call: Call, memory: ChildrenMemory): Promise<void> {
    const { workflow } = this;
    const { journal, host, delivery, run } = workflow;
    const { name, source, payloads, options } = call;
    const last = journal.steps.get(name)?.children;
    if (last && !last.areDue && (last.isSubmitted || last.outcomes)) return;
    if (last && last.set.total !== payloads.length) {
      throw unrecoverable(
        `The step "${name}" had ${last.set.total} children, and now has ${payloads.length}. Work out their payloads in a step, so that every run has the same.`,
      );
    }

    const drafts = await this.draft(call, memory).catch((error: unknown) =>
      Promise.reject(asMisuse(error)),
    );
    await (options.undo ? workflow.writer.begin(name, true) : workflow.writer.keys.load());
    // The random part keeps a replay of this message from finding the set of its first run.
    const token = `${workflow.writer.keys.keyOf(name)}.${randomBytes(6).toString('hex')}`;
    const set: ChildSet = {
      children: token,
      name,
      stream: source.keys.address,
      group: options.group,
      total: payloads.length,
    };
    await workflow.writer.write(
      last && !last.areDue
        ? { kind: 'check' }
        : { kind: 'children', line: `${JSON.stringify(set)}\n` },
    );

    const children = journal.steps.get(name)!.children!;
    if (!(await host.submitChildren(delivery, run.signal, children, drafts, journal.isReplay)))
      throw unknownGroup(source.keys.name, children.set.group);
    await workflow.writer.save(JSON.stringify({ submitted: children.set.children }));
  }

  private async draft(
    { name, source, payloads, options }: Call,
    memory: ChildrenMemory,
  ): Promise<Draft[]> {
    const { group, key, tenant, headers, priority, keepFor = DEFAULT_KEEP_MS } = options;
    const { handler, workflow } = this;
    const { ordered } = handler.settings;
    const own = heldKeyOf(
      handler.source,
      handler.group,
      orderedKeyOf(workflow.delivery.fields, ordered && ordered.by),
    );
    const held = [...(workflow.delivery.job?.heldKeys?.split(' ') ?? []), ...(own ? [own] : [])];
    const job = { group, heldKeys: held.join(' '), options: { keepFor } };
    const by = ordered ? ordered.by : '_key';
    const entry = { key, headers, tenant, priority, job };
    return workflow.host.draftChildren(source, payloads, entry, ({ fields, bytes }) => {
      memory.add(bytes);
      if (held.length === 0 || !held.includes(heldKeyOf(source, group, orderedKeyOf(fields, by))!))
        return;
      throw invalidOption(
        `A child of "${name}" has the key of a message that waits for it in the ordered group "${group}", so it could never start. Give it another key, or another group.`,
      );
    });
  }

  private async settle(
    { name, source }: Call,
    { set, outcomes = [], isTooLarge }: ChildrenRecord,
  ): Promise<Settled> {
    if (isTooLarge) {
      throw unrecoverable(
        `The children of "${name}" have ended, but their results hold more than maxMessageBytes in all. Have them store their data elsewhere, and return a reference.`,
      );
    }
    const unreadable = (problem: string): Error =>
      unrecoverable(`A child of "${name}" has ended. ${problem}`);
    const errors = new Set<unknown>();
    const settled: Settled = [];
    for (const { id, result, reason, error, isKept } of outcomes) {
      if (reason) {
        const isDecided = reason === 'cancelled' || (reason === 'unrecoverable' && !isKept);
        const failure = new JobFailedError(id, set.stream[0], reason, error!, true, isDecided);
        errors.add(failure);
        settled.push({ status: 'rejected', reason: failure });
      } else {
        settled.push({
          status: 'fulfilled',
          value: source.contract.result ? await checkResult(source, result, unreadable) : result,
        });
      }
    }
    if (errors.size > 0) this.failures.set(name, { errors, calls: this.workflow.calls });
    return settled;
  }

  /**
   * Names the steps whose failed children caused an error. A step counts if its children's error is
   * in `chain`, or if the handler called no checkpoint after it got their error.
   */
  causesOf(chain: readonly unknown[]): string[] {
    return [...this.failures]
      .filter(
        ([, { errors, calls }]) =>
          calls === this.workflow.calls || chain.some((cause) => errors.has(cause)),
      )
      .map(([name]) => name);
  }
}

/** The key by which an ordered group orders an entry. It must match what `READ_ORDERED` uses. */
function orderedKeyOf(fields: Fields, by: string | false): string | undefined {
  return by ? valueIn(fields, by) || keyIn(fields) : undefined;
}

function heldKeyOf({ keys }: Source, group: string, key: string | undefined): string | undefined {
  return key && hash('sha256', JSON.stringify([keys.stream, group, key]), 'base64url').slice(0, 16);
}
