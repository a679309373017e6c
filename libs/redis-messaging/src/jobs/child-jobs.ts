import { isPending } from '../async/eventually.js';
import { nextTurn } from '../async/timers.js';
import type { Source } from '../contracts/source.js';
import { withoutCiphertexts } from '../encryption/ciphertext.js';
import type { EntryOptions } from '../producer/operations.js';
import type { Draft, Producer } from '../producer/producer.js';
import type { Argument } from '../redis/resp.js';
import {
  LOCK_FAILED,
  LOCK_FOR_UNDO,
  SUBMIT_CHILDREN,
  UNBLOCK_KEYS,
} from '../redis/scripts.generated.js';
import type { Retention } from '../retention/retention.js';
import type { Runtime } from '../runtime.js';
import { inBatches } from '../store/delivery.js';
import { GroupStore } from '../store/group-store.js';
import { type Headers, JOB_PARENT } from '../wire/entry.js';
import { canRunAgain, type ChildOutcome, type ParentAddress } from '../wire/job.js';
import type { ChildSet } from '../wire/journal-lines.js';
import { Journal } from '../wire/journal.js';
import { StreamKeys } from '../wire/keys.js';
import type { ChildrenRecord } from '../wire/step-record.js';

export type { ParentAddress };

/**
 * Whether the parent's step has an undo for its children's work. With `all`, a person has decided to
 * undo the parent whatever they did, so a child that runs again is cancelled.
 */
export type UndoScope = 'no undo' | 'undo' | 'all';

/** How a child ended in its parent's earlier set. Unless it `staysFailed`, a failed child runs again. */
type EarlierChild = Pick<ChildOutcome, 'id' | 'letter' | 'reason'> & {
  staysFailed?: boolean | undefined;
};

const CHILDREN_PER_CALL = 250;
/** Lua takes fewer than 8,000 values at once. */
const VALUES_PER_CALL = 5000;
const BYTES_PER_CALL = 2 ** 20;

/** What a parent does in its children's stream, which on a Cluster may be on another node. */
export class ChildJobs {
  constructor(
    private readonly runtime: Runtime,
    private readonly producer: Producer,
    private readonly retention: Retention,
  ) {}

  /** Encodes and checks every payload, under one span. `admit` may refuse a child's entry. */
  async draft(
    source: Source,
    payloads: readonly unknown[],
    given: EntryOptions,
    admit: (draft: Draft) => void,
  ): Promise<Draft[]> {
    const options = this.producer.withSharedHeaders(source, given);
    const drafts: Draft[] = [];
    const draftAll = async (headers: Headers | undefined): Promise<void> => {
      for (const payload of payloads) {
        const drafting = this.producer.draft(source, payload, options, headers);
        const draft = isPending(drafting) ? await drafting : drafting;
        admit(draft);
        // Thousands of them would keep this process's other handlers waiting.
        if (drafts.push(draft) % 100 === 0) await nextTurn();
      }
    };
    const { telemetry } = this.runtime;
    await (telemetry
      ? telemetry.write('child', source, options.headers, draftAll)
      : draftAll(options.headers));
    return drafts;
  }

  /** Safe to repeat. Resolves to `false` where there is no such group. */
  async submit(
    parent: ParentAddress,
    { set, earlier, keepsCancelled, awaitsRedriven, lone }: ChildrenRecord,
    drafts: readonly Draft[],
    isReplay: boolean,
  ): Promise<boolean> {
    const stepKey = set.children.split('.')[0]!;
    const store = storeOfSet(this.runtime, set);
    const options = JSON.stringify({
      ...drafts[0]?.options.job!.options,
      key: undefined,
      set: set.children,
    });
    let index = 0;
    do {
      const args: Argument[] = [set.children, set.total, JSON.stringify(parent), index, options];
      const end = Math.min(index + CHILDREN_PER_CALL, drafts.length);
      for (
        let bytes = 0;
        index < end && bytes < BYTES_PER_CALL && args.length < VALUES_PER_CALL;
        index++
      ) {
        const { fields } = drafts[index]!;
        const place = `${stepKey}.${index}${isReplay ? ' replay' : ''}`;
        const outcome = earlier?.[index];
        args.push(
          fields.length + 2,
          summaryOf(outcome, keepsCancelled || lone?.has(outcome?.id ?? ''), awaitsRedriven),
          ...fields,
          JOB_PARENT,
          place,
        );
        bytes += drafts[index]!.bytes;
      }
      if (!(await store.run(SUBMIT_CHILDREN, args, this.runtime.redis.writer))) return false;
      this.retention.noteAdd(store.keys);
    } while (index < drafts.length);
    return true;
  }

  /** Resolves to whether the children that failed, and theirs, are sure not to run again without their parent. */
  async lockForUndo(
    set: ChildSet,
    outcomes: readonly ChildOutcome[],
    scope: UndoScope,
  ): Promise<boolean> {
    const store = storeOfSet(this.runtime, set);
    for (const batch of inBatches(
      outcomes.filter(({ letter }) => letter),
      100,
    )) {
      const args = batch.flatMap(({ id, letter }) => [id!, letter!]);
      const { writer } = this.runtime.redis;
      const journals = await store.run<string[] | null>(LOCK_FOR_UNDO, [scope, ...args], writer);
      if (!journals) return false;
      for (const lines of journals) {
        for (const { children } of new Journal(withoutCiphertexts(String(lines))).steps.values()) {
          if (
            children?.outcomes &&
            !(await this.lockForUndo(children.set, children.outcomes, scope))
          )
            return false;
        }
      }
    }
    return true;
  }

  /**
   * Locks or unlocks the letters of failed children, and of the descendants that they failed for.
   * Resolves to `false` if one that it should lock has been redriven already.
   */
  async lockFailed(
    { set, outcomes = [], lone }: ChildrenRecord,
    action: 'lock' | 'unlock',
    holder: string,
  ): Promise<boolean> {
    if (action === 'lock' && [...(lone?.values() ?? [])].some(({ reason }) => !reason))
      return false;
    const store = storeOfSet(this.runtime, set);
    for (const batch of inBatches(outcomes.filter(canRunAgain), 100)) {
      const args = [action, holder, ...batch.flatMap(({ id, letter }) => [id!, letter!])];
      const journals = await store.run<string[] | null>(
        LOCK_FAILED,
        args,
        this.runtime.redis.writer,
      );
      if (!journals) return false;
      for (const children of journals.flatMap((lines) => childrenThatCausedStop(String(lines))))
        if (!(await this.lockFailed(children, action, holder))) return false;
    }
    return true;
  }

  /** For children whose step has been undone. New ones will take their place, and must not wait behind their letters. */
  async retire({ set, outcomes = [] }: ChildrenRecord): Promise<void> {
    const store = storeOfSet(this.runtime, set);
    for (const ids of inBatches(outcomes.flatMap(({ id, letter }) => (letter ? [id!] : []))))
      await store.run(UNBLOCK_KEYS, ids, this.runtime.redis.writer);
  }
}

export function storeOfSet(runtime: Runtime, { stream, group }: ChildSet): GroupStore {
  return new GroupStore(runtime, StreamKeys.at(stream), group);
}

/** The sets of children that a dead letter stopped for, and did not go on from. Its redrive would run them again. */
function childrenThatCausedStop(lines: string): ChildrenRecord[] {
  const journal = new Journal(withoutCiphertexts(lines));
  const last = [...journal.steps.values()].filter(
    (step) => step.children && !journal.hasBegunAfter(step),
  );
  journal.add('{"redriven":true}');
  return last.flatMap(({ children }) => (children!.areDue ? children! : []));
}

/** A cancelled child never goes forward again. It keeps its outcome, or a new child takes its place. */
function summaryOf(
  outcome: ChildOutcome | undefined,
  keepsCancelled: boolean | undefined,
  staysFailed: boolean | undefined,
): string {
  if (!outcome?.id) return '';
  const { id, letter, reason } = outcome;
  if (reason === 'cancelled' && keepsCancelled)
    return JSON.stringify({ id } satisfies EarlierChild);
  if (reason === 'cancelled' && !letter) return '';
  return JSON.stringify({ id, letter, reason, staysFailed } satisfies EarlierChild);
}
