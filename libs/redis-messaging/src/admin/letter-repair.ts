import { RedisMessagingError } from '../errors.js';
import { relayEvents } from '../jobs/cross-slot-events.js';
import { REMOVE_LETTERS } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { SCRIPT_BATCH } from '../store/delivery.js';
import { GroupStore } from '../store/group-store.js';
import { DEAD } from '../wire/constants.generated.js';
import type { StreamKeys } from '../wire/keys.js';
import { type Confirm, HOW_TO_CONFIRM, Question } from './confirmation.js';
import type { DeadLetterStore, LetterSelection } from './dead-letter-store.js';
import { LetterTally } from './letter-tally.js';
import type { ListedLetter } from './listed-letter.js';
import { notFound } from './not-found.js';

/**
 * What `REMOVE_LETTERS` does. With either kind of undo, a letter that has nothing to undo is
 * discarded.
 */
type Removal = 'redrive' | 'unlock and redrive' | 'discard' | 'undo' | 'undo past any step';

type RemovalReply = [seen: number, removed: number, hasEvents: 0 | 1];

/** Why a letter can't be redriven. */
const OBSTACLES = {
  trimmed: 'has no body, because its entry was trimmed. It can only be discarded',
  parentUndone:
    "is a child whose parent has been undone, so it can't run on its own. Redrive the parent's letter instead",
  locked:
    'is a child whose parent has gone on from its failure, so running it could do the work twice. Discard it if the parent had a fallback. Pass unlock: true if the work is still needed',
} as const;

export interface Repair {
  readonly action: 'redrive' | 'discard';
  readonly unlock?: boolean | undefined;
  readonly undo?: boolean | undefined;
}

/**
 * A redrive or a discard. New letters always get higher ids, so a confirmation only needs the last
 * id to leave them out.
 */
export class LetterRepair {
  constructor(
    private readonly runtime: Runtime,
    private readonly keys: StreamKeys,
    private readonly letters: DeadLetterStore,
    private readonly repair: Repair,
  ) {}

  /** Resolves to how many letters it redrove or discarded. */
  async run(selection: LetterSelection, confirm: Confirm | undefined): Promise<number> {
    const { action, unlock, undo } = this.repair;
    const { group, cause, key, unsettled: onlyUnsettled, ids, signal } = selection;
    const question = new Question([
      action,
      this.keys.deadLetters,
      group,
      cause,
      key,
      ids,
      unlock,
      undo,
      onlyUnsettled,
    ]);
    const [agreed] = typeof confirm === 'string' ? question.boundsOf(confirm) : [];
    const upTo = agreed ?? (await this.letters.lastId());
    const isUndecided = action === 'discard' && undo === undefined;
    if (agreed || (confirm && !isUndecided)) return this.remove(selection, upTo);

    const tally = new LetterTally(this.keys.name);
    for await (const page of this.select(selection, upTo, tally)) {
      if (confirm && signal?.aborted) return 0;
      for (const letter of page) tally.add(letter);
    }
    const { total, unsettled, spared } = tally;
    if (isUndecided && unsettled > 0) throw tally.undecided();
    // A call with `ids` needs no confirmation, unless its undo would leave the work of a step that
    // has no undo.
    if (confirm ?? (ids && !(undo && tally.standing.size > 0))) return this.remove(selection, upTo);

    const consequence = action === 'discard' ? tally.ofDiscard(undo) : tally.ofRedrive();
    throw question.ask(consequence, total, [upTo], {
      fix: ids || undo ? HOW_TO_CONFIRM : `${HOW_TO_CONFIRM} Or name their "ids".`,
      unsettled,
      spared: spared.pastReturn + spared.withNoGroup + spared.locked,
    });
  }

  private async remove(selection: LetterSelection, upTo: string): Promise<number> {
    const { signal, onProgress } = selection;
    const removal = this.removalOf(selection);
    let removed = 0;
    for await (const page of this.select(selection, upTo)) {
      for (const [group, ids] of idsByGroup(page)) {
        const store = new GroupStore(this.runtime, this.keys, group);
        for (let start = 0; start < ids.length && !signal?.aborted;) {
          const [seen, done, hasEvents] = await store.run<RemovalReply>(
            REMOVE_LETTERS,
            [removal, ...ids.slice(start, start + SCRIPT_BATCH)],
            this.runtime.redis.writer,
          );
          start += seen;
          removed += done;
          onProgress?.(removed);
          if (hasEvents) await relayEvents(this.runtime, store);
        }
      }
      if (signal?.aborted) break;
    }
    return removed;
  }

  private removalOf({ ids }: LetterSelection): Removal {
    const { action, unlock, undo } = this.repair;
    if (action === 'redrive') return unlock ? 'unlock and redrive' : 'redrive';
    if (!undo) return 'discard';
    return ids ? 'undo past any step' : 'undo';
  }

  /** Pages of the letters that the action applies to. Counting and removing both go through here. */
  private async *select(
    selection: LetterSelection,
    upTo: string,
    tally?: LetterTally,
  ): AsyncGenerator<ListedLetter[]> {
    const { letters } = this;
    const { action, undo } = this.repair;
    const groups = await letters.checkNames(selection);
    const pages = selection.ids
      ? [await letters.find(selection.ids, selection)]
      : letters.scan(selection, upTo, tally || undo ? 'summary' : 'error');
    for await (const page of pages) {
      const locks = action === 'redrive' ? await this.locksOn(page) : undefined;
      yield page.filter((letter, index) =>
        locks
          ? this.canRedrive(letter, selection, groups, locks[index]!, tally)
          : !undo || this.canUndo(letter, selection, groups, tally),
      );
    }
  }

  private async locksOn(page: readonly ListedLetter[]): Promise<(string | null)[]> {
    const key = this.keys.lockedLetters;
    return page.length > 0
      ? this.runtime.redis.call(key, 'hmget', [key, ...page.map(([id]) => id)])
      : [];
  }

  /**
   * A letter that is locked, or has no body or no group, is passed over. It throws instead if `ids`
   * names the letter, or if `group` names the removed group.
   */
  private canRedrive(
    [id, group, reason]: ListedLetter,
    selection: LetterSelection,
    groups: readonly string[],
    lock: string | null,
    tally: LetterTally | undefined,
  ): boolean {
    if (!this.hasGroup(String(group), selection, groups)) return false;
    const obstacle = obstacleOf(String(reason), lock);
    if (!obstacle || (obstacle === 'locked' && this.repair.unlock)) {
      if (obstacle && tally) tally.unlocked++;
      return true;
    }
    if (selection.ids) {
      throw new RedisMessagingError(
        obstacle === 'locked' ? 'LETTER_LOCKED' : 'INVALID_OPTION',
        `The dead letter ${id} ${OBSTACLES[obstacle]}. Nothing was redriven.`,
      );
    }
    if (obstacle === 'locked' && tally) tally.spared.locked++;
    return false;
  }

  /** A letter that is past its point of no return is undone only if `ids` names it. */
  private canUndo(
    [, group, , , , summary]: ListedLetter,
    selection: LetterSelection,
    groups: readonly string[],
    tally: LetterTally | undefined,
  ): boolean {
    const [, isUnsettled, isPastReturn] = summary!;
    if (!isUnsettled) return true;
    const obstacle = !this.hasGroup(String(group), selection, groups)
      ? 'withNoGroup'
      : isPastReturn === 1 && !selection.ids && 'pastReturn';
    if (obstacle && tally) tally.spared[obstacle]++;
    return !obstacle;
  }

  /**
   * Whether the group still exists. Throws if it doesn't, and the caller selected letters by
   * `group` or `ids`.
   */
  private hasGroup(group: string, selection: LetterSelection, groups: readonly string[]): boolean {
    if (groups.includes(group)) return true;
    if (!selection.ids && selection.group === undefined) return false;
    throw notFound(this.keys.name, group, groups);
  }
}

function obstacleOf(reason: string, lock: string | null): keyof typeof OBSTACLES | undefined {
  if (lock === DEAD.PARENT_UNDONE) return 'parentUndone';
  if (reason === 'trimmed') return 'trimmed';
  return lock === null ? undefined : 'locked';
}

function idsByGroup(letters: readonly ListedLetter[]): Map<string, string[]> {
  const byGroup = new Map<string, string[]>();
  for (const [id, group] of letters) {
    if (!byGroup.has(String(group))) byGroup.set(String(group), []);
    byGroup.get(String(group))!.push(String(id));
  }
  return byGroup;
}
