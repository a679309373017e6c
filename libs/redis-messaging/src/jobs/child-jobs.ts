import { isPending } from '../async/eventually.js';
import { nextTurn } from '../async/timers.js';
import type { Source } from '../contracts/source.js';
import type { EntryOptions } from '../producer/add-arguments.js';
import type { Draft, Producer } from '../producer/producer.js';
import type { Argument } from '../redis/resp.js';
import type { Retention } from '../retention/retention.js';
import type { Runtime } from '../runtime.js';
import { inBatches } from '../store/delivery.js';
import { GroupStore } from '../store/group-store.js';
import { type Headers, JOB_PARENT } from '../wire/entry.js';
import { canRunAgain, type ChildOutcome } from '../wire/job.js';
import type { ChildSet } from '../wire/journal-lines.js';
import { Journal } from '../wire/journal.js';
import type { ChildrenRecord } from '../wire/step-record.js';
import { type StreamAddress, StreamKeys } from '../wire/keys.js';
import {
  type EarlierChild,
  FREE_KEYS,
  HOLD_FAILED,
  HOLD_LETTERS,
  type Holding,
  SUBMIT_CHILDREN,
} from './scripts/children.js';

/** A parent's stream, group and id. */
export type ParentAddress = readonly [stream: StreamAddress, group: string, id: string];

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

  /** Encodes and checks every payload, under one span. */
  async draft(source: Source, payloads: readonly unknown[], given: EntryOptions): Promise<Draft[]> {
    const options = this.producer.withSharedHeaders(source, given);
    const drafts: Draft[] = [];
    const draftAll = async (headers: Headers | undefined): Promise<string> => {
      for (const payload of payloads) {
        const draft = this.producer.draft(source, payload, options, headers);
        // Thousands of them would keep this process's other handlers waiting.
        if (drafts.push(isPending(draft) ? await draft : draft) % 100 === 0) await nextTurn();
      }
      return '';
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
    { set, earlier, keepsCancelled, lone }: ChildrenRecord,
    drafts: readonly Draft[],
    isReplay: boolean,
  ): Promise<boolean> {
    const stepKey = set.children.split('.')[0]!;
    const store = storeOfSet(this.runtime, set);
    const terms = JSON.stringify({
      ...drafts[0]?.options.job!.terms,
      key: undefined,
      set: set.children,
    });
    let index = 0;
    do {
      const args: Argument[] = [set.children, set.total, JSON.stringify(parent), index, terms];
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
          summaryOf(outcome, keepsCancelled || lone?.has(outcome?.id ?? '')),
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
  async hold(set: ChildSet, outcomes: readonly ChildOutcome[], holding: Holding): Promise<boolean> {
    const store = storeOfSet(this.runtime, set);
    for (const batch of inBatches(
      outcomes.filter(({ letter }) => letter),
      100,
    )) {
      const args = batch.flatMap(({ id, letter }) => [id!, letter!]);
      const { writer } = this.runtime.redis;
      const journals = await store.run<string[] | null>(HOLD_LETTERS, [holding, ...args], writer);
      if (!journals) return false;
      for (const lines of journals) {
        for (const { children } of new Journal(String(lines)).steps.values()) {
          if (children?.outcomes && !(await this.hold(children.set, children.outcomes, holding)))
            return false;
        }
      }
    }
    return true;
  }

  /**
   * Holds or releases the letters of failed children, and of the descendants that they failed for.
   * Resolves to `false` if one that it should hold has been redriven already.
   */
  async holdFailed(
    { set, outcomes = [], lone }: ChildrenRecord,
    action: 'hold' | 'release',
    holder: string,
  ): Promise<boolean> {
    if (action === 'hold' && [...(lone?.values() ?? [])].some(({ reason }) => !reason))
      return false;
    const store = storeOfSet(this.runtime, set);
    for (const batch of inBatches(outcomes.filter(canRunAgain), 100)) {
      const args = [action, holder, ...batch.flatMap(({ id, letter }) => [id!, letter!])];
      const journals = await store.run<string[] | null>(
        HOLD_FAILED,
        args,
        this.runtime.redis.writer,
      );
      if (!journals) return false;
      for (const children of journals.flatMap((lines) => blamedChildren(String(lines))))
        if (!(await this.holdFailed(children, action, holder))) return false;
    }
    return true;
  }

  /** For children whose step has been undone. New ones will take their place, and must not wait behind their letters. */
  async retire({ set, outcomes = [] }: ChildrenRecord): Promise<void> {
    const store = storeOfSet(this.runtime, set);
    for (const ids of inBatches(outcomes.flatMap(({ id, letter }) => (letter ? [id!] : []))))
      await store.run(FREE_KEYS, ids, this.runtime.redis.writer);
  }
}

export function storeOfSet(runtime: Runtime, { stream, group }: ChildSet): GroupStore {
  return new GroupStore(runtime, StreamKeys.at(stream), group);
}

/** The sets of children that a dead letter stopped for, and did not go on from. Its redrive would run them again. */
function blamedChildren(lines: string): ChildrenRecord[] {
  const journal = new Journal(lines);
  const last = [...journal.steps.values()].filter(
    (step) => step.children && !journal.hasBegunAfter(step),
  );
  journal.add('{"redriven":true}');
  return last.flatMap(({ children }) => (children!.areDue ? children! : []));
}

/** A cancelled child never goes forward again. It keeps its outcome, or a new child takes its place. */
function summaryOf(outcome: ChildOutcome | undefined, keepsCancelled: boolean = false): string {
  if (!outcome?.id) return '';
  const { id, letter, reason } = outcome;
  if (reason === 'cancelled' && keepsCancelled)
    return JSON.stringify({ id } satisfies EarlierChild);
  if (reason === 'cancelled' && !letter) return '';
  return JSON.stringify({ id, letter, reason } satisfies EarlierChild);
}
