import { sleep } from '../async/timers.js';
import { relayNotices } from '../jobs/notices.js';
import { invalidOption } from '../options/checks.js';
import { Argument } from '../redis/resp.js';
import { Runtime } from '../runtime.js';
import { GroupScript } from '../store/group-script.js';
import { READ_CLOCK } from '../store/scripts/read-clock.js';
import { describeStream } from '../store/stream-counts.js';
import { pairsOf } from '../wire/fields.js';
import { Confirm, Question } from './confirmation.js';
import { GroupControl } from './group-control.js';
import {
  COUNT_BY_KEY,
  COUNT_BY_KIND,
  RETRY_NOW,
  SKIP,
  WAITING_PLACES,
  WaitingPlace,
  WaitingSelection,
} from './scripts/waiting.js';

/** The keys with the most messages that have yet to start. */
export interface KeyBacklogs {
  /** The largest first. */
  readonly keys: { readonly key: string; readonly messages: number }[];
  /** `false` where the count stopped early, so that the figures are lower bounds. */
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

/** These bound the time and the memory of a count by key. */
const MAX_PAGES_COUNTED = 5000;
const MAX_KEYS_COUNTED = 200_000;

/** Redis's idle times can be a millisecond off its clock. */
const CLOCK_SLACK_MS = 2;

const KINDS = {
  unstarted: 'not started',
  retrying: 'waiting for a retry',
  suspended: 'suspended',
} as const;

/** Counts, hastens and skips the messages that wait in one group. */
export class WaitingMessages {
  constructor(
    private readonly runtime: Runtime,
    private readonly control: GroupControl,
  ) {}

  async keyBacklogs(limit: number, signal: AbortSignal | undefined): Promise<KeyBacklogs> {
    const totals = new Map<string, number>();
    let pages = 0;
    let isComplete = true;
    const places = WAITING_PLACES.filter((place) => place !== 'suspended').toReversed();
    for await (const counts of this.visit(
      COUNT_BY_KEY,
      places,
      await this.selectionOf({}),
      Infinity,
      signal,
    )) {
      for (const [key, count] of counts) totals.set(key, (totals.get(key) ?? 0) + count);
      isComplete = ++pages < MAX_PAGES_COUNTED && totals.size < MAX_KEYS_COUNTED;
      if (!isComplete) break;
    }
    const largest = [...totals].sort((a, b) => b[1] - a[1]).slice(0, limit);
    return { keys: largest.map(([key, messages]) => ({ key, messages })), isComplete };
  }

  retryNow(target: Target): Promise<number> {
    return this.repair(
      'retryNow',
      target,
      (total) =>
        `Retrying now would run ${total} message(s) of ${this.control.title} ahead of their time.`,
    );
  }

  skip(target: Target): Promise<number> {
    return this.repair('skip', target, (total, counts) => {
      const parts = Object.entries(KINDS).flatMap(([kind, words]) =>
        counts.has(kind) ? `${counts.get(kind)} ${words}` : [],
      );
      const list = this.control.keys.list ? ' The jobs that are still in its list stay.' : '';
      return `Skipping would drop ${total} message(s) of ${this.control.title} for good: ${parts.join(', ')}. Their steps are undone and their children cancelled, and a parent that waits for one sees it fail. Running messages go on.${list}`;
    });
  }

  /** A confirmation holds the last id, the time and the count, so that it touches only what was waiting then. */
  private async repair(
    method: 'retryNow' | 'skip',
    { id, key, all, confirm = false, signal }: Target,
    consequenceOf: (total: number, counts: ReadonlyMap<string, number>) => string,
  ): Promise<number> {
    if ([id, key, all || undefined].filter((given) => given !== undefined).length !== 1)
      throw invalidOption(`RedisMessagingAdmin.${method}: give one of "id", "key" and "all".`);
    const { keys, group } = this.control;
    const question = new Question([method, keys.stream, group, id, key]);
    const onlyRetries = method === 'retryNow';
    const places = onlyRetries ? (['pending', 'redriven'] as const) : WAITING_PLACES;
    const [last, until, most = Infinity] =
      typeof confirm === 'string' ? question.boundsOf(confirm) : [];
    const selection = {
      ...(await this.selectionOf({ id, key })),
      onlyRetries,
      ...(last && { last, until: Number(until) }),
    };

    const script = !confirm ? COUNT_BY_KIND : onlyRetries ? RETRY_NOW : SKIP;
    const totals = new Map<string, number>();
    let total = 0;
    for await (const counts of this.visit(script, places, selection, Number(most), signal)) {
      for (const [kind, count] of counts) {
        totals.set(kind, (totals.get(kind) ?? 0) + count);
        total += count;
      }
    }
    if (!confirm && total > 0)
      throw question.ask(consequenceOf(total, totals), total, [
        selection.last,
        selection.until,
        total,
      ]);
    if (confirm) await relayNotices(this.runtime, this.control.store);
    return total;
  }

  private async selectionOf({
    id,
    key,
  }: Pick<WaitingSelection, 'id' | 'key'>): Promise<WaitingSelection> {
    await this.control.measure();
    const { redis } = this.runtime;
    const { keys } = this.control;
    const until = (await redis.run<number>(READ_CLOCK, [keys.stream], [])) + CLOCK_SLACK_MS;
    await sleep(2 * CLOCK_SLACK_MS);
    return { id, key, until, last: (await describeStream(redis, keys)).lastId };
  }

  private async *visit(
    script: GroupScript,
    places: readonly WaitingPlace[],
    selection: WaitingSelection,
    most: number,
    signal: AbortSignal | undefined,
  ): AsyncGenerator<[name: string, count: number][]> {
    const { redis } = this.runtime;
    const isRepair = script === SKIP || script === RETRY_NOW;
    const runner = isRepair ? redis.writer : redis;
    let room = Math.min(most, Number.MAX_SAFE_INTEGER);
    for (const place of places) {
      for (let cursor: string | null = ''; cursor !== null && room > 0;) {
        // A repair that is stopped says how far it got. A count would be wrong.
        if (isRepair && signal?.aborted) return;
        signal?.throwIfAborted();
        const args: Argument[] = [place, cursor, JSON.stringify(selection), room];
        const [next, flat] = await this.control.store.run<[string | null, unknown[]]>(
          script,
          args,
          runner,
        );
        const counts = pairsOf(flat).map(([name, count]): [string, number] => [
          String(name),
          Number(count),
        ]);
        for (const [, count] of counts) room -= count;
        cursor = next;
        yield counts;
      }
    }
  }
}
