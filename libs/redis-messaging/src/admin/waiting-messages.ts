import { sleep } from '../async/timers.js';
import { relayEvents } from '../jobs/cross-slot-events.js';
import { entryIdOf } from '../jobs/find-job.js';
import { invalidOption } from '../options/checks.js';
import { COUNT_WAITING, READ_CLOCK, REPAIR_WAITING } from '../redis/scripts.generated.js';
import { Runtime } from '../runtime.js';
import { describeStream } from '../store/stream-counts.js';
import { pairsOf } from '../wire/fields.js';
import { Confirm, Question } from './confirmation.js';
import { GroupControl } from './group-control.js';
import { type MessageState, PUBLIC_STATES, type StateName } from './message-state.js';
import type { RetryNowQuery, SkipQuery } from './queries.js';

/** The keys with the most messages that have yet to start. */
export interface KeyBacklogs {
  /** The largest first. */
  readonly keys: { readonly key: string; readonly messages: number }[];
  /** `false` if the count stopped early. The figures are then lower bounds. */
  readonly isComplete: boolean;
}

/** Which waiting messages a repair is for. */
export interface Target {
  readonly id?: string;
  readonly key?: string;
  readonly all?: boolean;
  readonly confirm?: Confirm;
  readonly signal?: AbortSignal;
}

/** Which of a group's waiting messages a script is for. */
interface WaitingSelection {
  readonly id?: string | undefined;
  readonly key?: string | undefined;
  /** Leaves out messages that were added after this id. */
  readonly last: string;
  /**
   * Leaves out messages that began to wait after this time, such as a message that was running then
   * and has failed since.
   */
  readonly until: number;
  /** Default: every state. */
  readonly state?: Extract<StateName, 'delayed' | 'suspended'> | undefined;
  /**
   * Set for a skip. `true` leaves out the messages that are being undone or are past their point of
   * no return. `false` includes them. If the group has no live consumer, `false` also includes the
   * messages that dead consumers hold.
   */
  readonly undo?: boolean | undefined;
  /** The lease to assume for other programs' consumers, in ms. */
  readonly lease: number;
}

type Count = 'by-state' | 'by-key' | 'unsettled';
type Action = 'retry' | 'skip' | 'drop';

type WaitingReply = [
  cursor: string | null,
  /** The names of states, or keys, and their counts in turn. */
  counts: unknown[],
  unsettled: number,
  pastReturn: number,
];

/** What a script has found in one page, or in all of them. */
interface Tally {
  readonly counts: Map<string, number>;
  total: number;
  unsettled: number;
  /** Messages that are past their point of no return. They are not in the total. */
  spared: number;
}

/** What differs between `retryNow` and `skip`. */
interface Repair extends Pick<WaitingSelection, 'state' | 'undo'> {
  readonly method: 'retryNow' | 'skip';
  readonly action: Action;
  readonly consequenceOf: (tally: Tally) => string;
}

/** These bound the time and the memory of a count by key. */
const MAX_PAGES_COUNTED = 5000;
const MAX_KEYS_COUNTED = 200_000;

/** Redis's idle times can be a millisecond off its clock. */
const CLOCK_SLACK_MS = 2;

const NOT_STARTED = 'not started';
const WORDS: Partial<Record<MessageState, string>> = {
  retrying: 'waiting for a retry',
  suspended: 'suspended',
  held: 'held by a process that has gone',
};

/** Counts, retries and skips the messages that wait in one group. */
export class WaitingMessages {
  constructor(
    private readonly runtime: Runtime,
    private readonly control: GroupControl,
  ) {}

  async keyBacklogs(limit: number, signal: AbortSignal | undefined): Promise<KeyBacklogs> {
    const totals = new Map<string, number>();
    let pages = 0;
    let isComplete = true;
    const selection = await this.selectionOf({});
    for await (const { counts } of this.visit('by-key', selection, Infinity, signal)) {
      for (const [key, count] of counts) totals.set(key, (totals.get(key) ?? 0) + count);
      isComplete = ++pages < MAX_PAGES_COUNTED && totals.size < MAX_KEYS_COUNTED;
      if (!isComplete) break;
    }
    const largest = [...totals].sort((a, b) => b[1] - a[1]).slice(0, limit);
    return { keys: largest.map(([key, messages]) => ({ key, messages })), isComplete };
  }

  /**
   * Counts the messages with steps to undo or children that run. If the group has a live consumer,
   * messages that consumers hold are not counted.
   */
  async countUnsettled(): Promise<number> {
    const selection = await this.selectionOf({ undo: false });
    return (await sumOf(this.visit('unsettled', selection, Infinity))).unsettled;
  }

  retryNow({
    state = 'retrying',
    ...target
  }: Target & Pick<RetryNowQuery, 'state'>): Promise<number> {
    const { title } = this.control;
    return this.repair(target, {
      method: 'retryNow',
      action: 'retry',
      state: state === 'suspended' ? 'suspended' : 'delayed',
      consequenceOf: ({ total }) =>
        state === 'suspended'
          ? `Retrying now would run the handler of ${total} suspended message(s) of ${title} again. Finished steps are not repeated, and a message whose wait is still in the code goes back to waiting.`
          : `Retrying now would run ${total} message(s) of ${title} ahead of their time.`,
    });
  }

  skip({ undo = true, ...target }: Target & Pick<SkipQuery, 'undo'>): Promise<number> {
    return this.repair(target, {
      method: 'skip',
      action: undo ? 'skip' : 'drop',
      undo,
      consequenceOf: (tally) => this.skipping(tally, undo),
    });
  }

  private skipping({ total, counts, unsettled, spared }: Tally, undo: boolean): string {
    const { title, keys } = this.control;
    const pastReturn =
      'past their point of no return, and go on. They can only be skipped with no undo.';
    if (total === 0)
      return `Skipping would drop nothing: ${spared} message(s) of ${title} are ${pastReturn}`;
    const sentences = [
      `Skipping would drop ${total} message(s) of ${title} for good: ${inWords(counts)}.`,
      undo
        ? 'Their steps are undone and their children cancelled, and a parent that waits for one sees it fail.'
        : `${unsettled} of them have steps that would then never be undone, or children that would go on. A parent that waits for one sees it fail.`,
      spared > 0 && `${spared} more are ${pastReturn}`,
      'Running messages go on.',
      keys.list && 'The jobs that are still in its list stay.',
    ];
    return sentences.filter(Boolean).join(' ');
  }

  /**
   * A confirmation holds the last id, the time and the count. So the confirmed call touches only
   * the messages that were waiting at the count.
   */
  private async repair(
    { id: givenId, key, all, confirm = false, signal }: Target,
    { method, action, state, undo, consequenceOf }: Repair,
  ): Promise<number> {
    if ([givenId, key, all || undefined].filter((given) => given !== undefined).length !== 1)
      throw invalidOption(`RedisMessagingAdmin.${method}: give one of "id", "key" and "all".`);
    const { keys, group } = this.control;
    // No entry has the id '0-0'.
    const id = givenId && ((await entryIdOf(this.runtime, keys, givenId)) ?? '0-0');
    const kind = state && PUBLIC_STATES[state];
    const question = new Question([method, keys.stream, group, id, key, kind, undo]);
    const [last, until, most = Infinity] =
      typeof confirm === 'string' ? question.boundsOf(confirm) : [];
    const selection = {
      ...(await this.selectionOf({ id, key, state, undo })),
      ...(last && { last, until: Number(until) }),
    };

    const tally = await sumOf(
      this.visit(confirm ? action : 'by-state', selection, Number(most), signal),
    );
    const { total, unsettled, spared } = tally;
    if (!confirm && total + spared > 0) {
      const bounds = [selection.last, selection.until, total];
      throw question.ask(consequenceOf(tally), total, bounds, { unsettled, spared });
    }
    if (confirm) await relayEvents(this.runtime, this.control.store);
    return total;
  }

  private async selectionOf(
    wanted: Pick<WaitingSelection, 'id' | 'key' | 'state' | 'undo'>,
  ): Promise<WaitingSelection> {
    await this.control.measure();
    const { redis, settings } = this.runtime;
    const { keys } = this.control;
    const until = (await redis.run<number>(READ_CLOCK, [keys.stream], [])) + CLOCK_SLACK_MS;
    await sleep(2 * CLOCK_SLACK_MS);
    const last = (await describeStream(redis, keys)).lastId;
    return { ...wanted, until, last, lease: settings.lease };
  }

  private async *visit(
    task: Count | Action,
    selection: WaitingSelection,
    most: number,
    signal?: AbortSignal,
  ): AsyncGenerator<Tally> {
    const { redis } = this.runtime;
    const isRepair = task === 'retry' || task === 'skip' || task === 'drop';
    let room = Math.min(most, Number.MAX_SAFE_INTEGER);
    for (let cursor: string | null = ''; cursor !== null && room > 0;) {
      // An aborted repair resolves to its count so far. An aborted count throws, since a partial
      // count would be wrong.
      if (isRepair && signal?.aborted) return;
      signal?.throwIfAborted();
      const [next, flat, unsettled, spared]: WaitingReply = await this.control.store.run(
        isRepair ? REPAIR_WAITING : COUNT_WAITING,
        [task, cursor, JSON.stringify(selection), room],
        isRepair ? redis.writer : redis,
      );
      const counts = new Map(pairsOf(flat).map(([name, count]) => [String(name), Number(count)]));
      const total = [...counts.values()].reduce((sum, count) => sum + count, 0);
      room -= total;
      cursor = next;
      yield { counts, total, unsettled, spared };
    }
  }
}

/** Such as "3 not started, 1 suspended", for counts by state. */
function inWords(counts: ReadonlyMap<string, number>): string {
  const totals = new Map([NOT_STARTED, ...Object.values(WORDS)].map((words) => [words, 0]));
  for (const [state, count] of counts) {
    const words = WORDS[PUBLIC_STATES[state as StateName]] ?? NOT_STARTED;
    totals.set(words, totals.get(words)! + count);
  }
  return [...totals].flatMap(([words, total]) => (total > 0 ? `${total} ${words}` : [])).join(', ');
}

async function sumOf(pages: AsyncIterable<Tally>): Promise<Tally> {
  const sum: Tally = { counts: new Map(), total: 0, unsettled: 0, spared: 0 };
  for await (const page of pages) {
    for (const [state, count] of page.counts)
      sum.counts.set(state, (sum.counts.get(state) ?? 0) + count);
    sum.total += page.total;
    sum.unsettled += page.unsettled;
    sum.spared += page.spared;
  }
  return sum;
}
