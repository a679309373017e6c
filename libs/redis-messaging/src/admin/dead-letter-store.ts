import type { Source } from '../contracts/source.js';
import type { Cipher } from '../encryption/cipher.js';
import { invalidOption } from '../options/checks.js';
import type { RetryingClient } from '../redis/retrying-client.js';
import { COUNT_LETTERS, FIND_NAME_CONFLICT, LIST_LETTERS } from '../redis/scripts.generated.js';
import { SCRIPT_BATCH } from '../store/delivery.js';
import { describeStream } from '../store/stream-counts.js';
import { type Cause, CauseLabel, causeOf } from '../wire/cause.js';
import { pairsOf } from '../wire/fields.js';
import { timeOf } from '../wire/ids.js';
import { type DeadLetter, presentLetter } from '../wire/presented-letter.js';
import { isUnsettled, type LetterDetail, type ListedLetter } from './listed-letter.js';
import { notFound } from './not-found.js';

/** Selects dead letters. If no field is set, it selects them all. */
export interface LetterFilter {
  /** Default: every group. */
  readonly group?: string;
  /** The `id` of one of `deadLetterCauses`. Default: every cause. */
  readonly cause?: string;
  /** The message's `key`. Default: every key. */
  readonly key?: string | number;
  /** Only the letters with steps to undo, or with children that had not ended. Default: `false`. */
  readonly unsettled?: boolean;
}

/** Which dead letters to act on, and how to follow the work. */
export interface LetterSelection extends LetterFilter {
  /** Only the letters with these ids. Use a letter's `id`, not its `messageId`. */
  readonly ids?: readonly string[];
  /**
   * Stops the work between two batches, and the call resolves to the count so far. Each letter is
   * either done or untouched, even after a crash.
   */
  readonly signal?: AbortSignal;
  /** Called after each batch, with the number of letters done so far. */
  readonly onProgress?: (done: number) => void;
}

/**
 * The dead letters of one group that failed in the same way.
 *
 * Errors that differ only by an id or a quantity share a cause. An id is a word with a digit in it.
 * HTTP statuses and error codes are not ids, so `answered 404` and `answered 503` are two causes.
 * Two errors whose own `cause` differs are also two causes.
 */
export interface DeadLetterCause {
  /**
   * Pass this as the `cause` option of `deadLetters`, `redrive` or `discard`, together with
   * `group`.
   */
  readonly id: string;
  readonly group: string;
  /**
   * The letters' error, with examples of the parts that vary: `Error: order <17, 18, …> timed out`.
   */
  readonly label: string;
  readonly count: number;
  readonly lastFailedAt: Date;
  /** The oldest letter with this cause. */
  readonly example: DeadLetter;
}

type ListReply = [cursor: string | null, letters: ListedLetter[]];

interface CauseCount {
  readonly id: string;
  readonly group: string;
  readonly label: CauseLabel;
  readonly firstId: string;
  lastId: string;
  count: number;
}

/**
 * Bounds memory if errors never repeat. Letters with any further cause are left out of the counts.
 */
const MAX_CAUSES = 10_000;

/** The dead letters of one stream. Every call to Redis is short, however many letters there are. */
export class DeadLetterStore {
  private readonly stream: string;
  private last: { reason: string; error: string; cause: Cause } | undefined;

  constructor(
    private readonly redis: RetryingClient,
    private readonly source: Source,
    private readonly maxMessageBytes: number,
    private readonly cipher: Cipher,
  ) {
    this.stream = source.keys.deadLetters;
  }

  async list(filter: LetterFilter, limit: number, after?: string): Promise<DeadLetter[]> {
    if (filter.group) await this.checkNames(filter);
    const letters: DeadLetter[] = [];
    for (let from = after ? `(${after}` : '-'; from && letters.length < limit;) {
      const room = limit - letters.length;
      // `cause` and `unsettled` are checked here and not in Lua, so a letter's body is fetched only
      // once the letter has matched.
      const isFilteredHere = filter.cause ?? filter.unsettled;
      const [cursor, page] = isFilteredHere
        ? await this.readPage(from, '+', filter, SCRIPT_BATCH, 'error')
        : await this.readPage(from, '+', filter, room, 'fields');
      const found = isFilteredHere
        ? await Promise.all(page.slice(0, room).map(([id]) => this.read(String(id))))
        : page.map((letter) => this.present(letter));
      letters.push(...found.filter((letter) => letter !== undefined));
      from = cursor?.toString() ?? '';
    }
    return letters;
  }

  async count(filter: LetterFilter): Promise<number> {
    if (filter.group) await this.checkNames(filter);
    let count = 0;
    for await (const page of this.scan(filter)) count += page.length;
    return count;
  }

  /** Counts letters by group and cause, with the most common first. It reads every letter. */
  async causes(filter: LetterFilter, limit: number): Promise<DeadLetterCause[]> {
    if (filter.group) await this.checkNames(filter);
    const tallies = new Map<string, CauseCount>();
    for await (const page of this.scan(filter)) {
      for (const letter of page) {
        const [id, storedGroup] = letter;
        const [group, cause] = [String(storedGroup), this.causeOf(letter)];
        const key = `${cause.id} ${group}`;
        const tally = tallies.get(key);
        if (tally) {
          tally.count++;
          tally.lastId = id;
          tally.label.add(cause);
        } else if (tallies.size < MAX_CAUSES) {
          const label = new CauseLabel(cause);
          tallies.set(key, { id: cause.id, group, label, firstId: id, lastId: id, count: 1 });
        }
      }
    }

    const causes: DeadLetterCause[] = [];
    const mostCommon = [...tallies.values()].sort((a, b) => b.count - a.count).slice(0, limit);
    for (const { id, group, label, firstId, lastId, count } of mostCommon) {
      const example = await this.read(firstId);
      if (!example) continue;
      const lastFailedAt = timeOf(lastId);
      causes.push({ id, group, label: label.toString(), count, lastFailedAt, example });
    }
    return causes;
  }

  async countByGroup(): Promise<Map<string, number>> {
    const keys = [this.stream, this.source.keys.deadLetterCounts];
    const stored = await this.redis.run<string[] | null>(COUNT_LETTERS, keys, []);
    const counts = new Map(
      pairsOf(stored ?? []).map(([group, count]): [string, number] => [
        String(group),
        Number(count),
      ]),
    );
    if (stored) return counts;

    for await (const page of this.scan({})) {
      for (const [, group] of page) counts.set(String(group), (counts.get(String(group)) ?? 0) + 1);
    }
    await this.redis.run(COUNT_LETTERS, keys, [...counts].flat());
    return counts;
  }

  /**
   * Throws if the stream or group is unknown, so that a mistyped name doesn't look like "no dead
   * letters". Resolves to the stream's groups.
   */
  async checkNames({ group }: LetterFilter): Promise<string[]> {
    const { keys } = this.source;
    const conflict = await this.redis.run<string | null>(FIND_NAME_CONFLICT, [keys.own], []);
    if (conflict) throw invalidOption(String(conflict));
    const { added, groups } = await describeStream(this.redis, keys);
    if (group === undefined ? added + groups.length > 0 : groups.includes(group)) return groups;
    const counts = await this.countByGroup();
    if (group === undefined ? counts.size > 0 : counts.has(group)) return groups;
    throw notFound(keys.name, group, groups);
  }

  async find(ids: readonly string[], filter: LetterFilter): Promise<ListedLetter[]> {
    const found: ListedLetter[] = [];
    for (const id of new Set(ids))
      found.push(...(await this.readPage(id, id, filter, 1, 'summary'))[1]);
    return found;
  }

  /** The id of the last letter that was added, even if that letter has been deleted. */
  async lastId(): Promise<string> {
    return (await describeStream(this.redis, { stream: this.stream })).lastId;
  }

  /**
   * Yields pages of letters up to `upTo`, which defaults to the newest letter at the start of the
   * scan. Without that bound, a redrive would never end if its messages kept failing again.
   */
  async *scan(
    filter: LetterFilter,
    upTo?: string,
    detail: LetterDetail = 'error',
  ): AsyncGenerator<ListedLetter[]> {
    const lastId = upTo ?? (await this.lastId());
    for (let from = '-'; from;) {
      const [cursor, page] = await this.readPage(from, lastId, filter, SCRIPT_BATCH, detail);
      yield page;
      from = cursor?.toString() ?? '';
    }
  }

  private async read(id: string): Promise<DeadLetter | undefined> {
    const [, [letter]] = await this.readPage(id, id, {}, 1, 'fields');
    return letter && this.present(letter);
  }

  private async readPage(
    from: string,
    to: string,
    { group = '', cause, key, unsettled }: LetterFilter,
    limit: number,
    detail: LetterDetail,
  ): Promise<ListReply> {
    const needed = unsettled ? 'summary' : detail;
    const args = [from, to, group, limit, needed, ...(key === undefined ? [] : [key])];
    const [cursor, page] = await this.redis.run<ListReply>(LIST_LETTERS, [this.stream], args);
    const matches = (letter: ListedLetter): boolean =>
      (!cause || this.causeOf(letter).id === cause) && (!unsettled || isUnsettled(letter));
    return [cursor, page.filter(matches)];
  }

  /** Caches the last cause, since an outage leaves many letters in a row with the same error. */
  private causeOf([, , reason, error]: ListedLetter): Cause {
    if (this.last?.error !== error || this.last.reason !== reason)
      this.last = {
        reason,
        error,
        cause: causeOf(String(reason), this.cipher.decryptJson(String(error))),
      };
    return this.last.cause;
  }

  private present([id, , , , stored]: ListedLetter): DeadLetter {
    const fields = this.cipher.decryptEntry(stored);
    return presentLetter(id.toString(), fields, this.source.contract, this.maxMessageBytes)[0];
  }
}
