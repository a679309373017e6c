import { invalidOption } from '../options/checks.js';
import type { Argument } from '../redis/resp.js';
import type { RetryingClient } from '../redis/retrying-client.js';
import {
  DEAD_RANGE,
  FORGET_PASSED_IDS,
  MOVE_GROUP,
  MOVED_RANGE,
  PENDING_RANGE,
  UNLINK_ENDED,
} from '../redis/scripts.generated.js';
import type { GroupScript } from '../store/group-script.js';
import type { ScriptRunner } from '../store/group-store.js';
import { countEntries, describeStream } from '../store/stream-counts.js';
import { compareIds, idBefore } from '../wire/ids.js';
import type { StreamKeys } from '../wire/keys.js';
import { type Confirm, Question } from './confirmation.js';
import type { GroupControl } from './group-control.js';
import { deadLettersLeft } from './summaries.js';

/** What moving a group did. */
export interface SeekResult {
  /** Entries that the group had finished. They will now run again. */
  readonly replayed: number;
  /** Entries that the group had not started. They will now never run. */
  readonly skipped: number;
  /**
   * How many dead letters a move back has passed over, if any. Those messages run only when they
   * are redriven.
   */
  readonly deadLetters?: number;
}

/** A planned move, and how many messages it would replay or skip if it started from `position`. */
interface Plan extends SeekResult {
  /** The new position. The group next reads the entry after this id. */
  readonly target: string;
  readonly position: string;
  /** The part of `skipped` that the group has not read. */
  readonly unread: number;
  /** `false` if the group's position needs no change. */
  readonly setsPosition: boolean;
}

/** What `PENDING_RANGE` does with the pending entries in a range. */
type PendingAction =
  | 'count'
  | 'count-unstarted'
  | 'skip-unstarted'
  | 'unread-unstarted'
  | 'pass-over'
  | 'mark-originals';

/** Moves one group. It never replays or skips more messages than the caller has confirmed. */
export class GroupMove {
  private readonly keys: StreamKeys;

  constructor(
    private readonly redis: RetryingClient,
    private readonly control: GroupControl,
  ) {
    this.keys = control.keys;
  }

  /** `to` is the first id to deliver from now on, or `'new'`. */
  async seek(to: string, confirm: Confirm): Promise<SeekResult> {
    const { keys, group } = this.control;
    if (keys.list)
      throw invalidOption(`"${keys.name}" is a queue, which keeps no history to move through.`);
    const question = new Question(['seek', keys.stream, group, to]);
    const agreed =
      typeof confirm === 'string' ? agreementOf(question.boundsOf(confirm)) : undefined;

    for (;;) {
      const plan = await this.plan(to, agreed);
      const { target, position, replayed, skipped } = plan;
      if (confirm !== true && !(await this.isCovered(plan, agreed))) {
        const bounds = [target, position, replayed, skipped];
        throw question.ask(this.consequenceOf(plan, agreed), replayed + skipped, bounds);
      }
      const result = await this.carryOut(plan, confirm === true);
      if (result) return result;
    }
  }

  private async plan(to: string, agreed: Agreement | undefined): Promise<Plan> {
    const { position } = await this.control.measure();
    const { lastId } = await describeStream(this.redis, this.keys);
    // A position past the last entry would skip messages that have yet to be added.
    const target =
      agreed?.target ?? (to === 'new' || compareIds(to, lastId) > 0 ? lastId : idBefore(to));
    const unstarted = await this.pendingIn('-', target, 'count-unstarted');

    // If the caller confirmed a forward move, it must not become a replay because the group has
    // since passed the target.
    const isBack = [position, agreed?.position ?? position].every(
      (from) => compareIds(target, from) < 0,
    );
    if (!isBack) {
      const unread = await this.entriesIn(position, target);
      const setsPosition = compareIds(position, target) < 0;
      return { target, position, unread, setsPosition, replayed: 0, skipped: unread + unstarted };
    }
    const { replayed, deadLetters } = await this.replayOf(target, position);
    // If nothing in between has finished, there is nothing to replay.
    const setsPosition = replayed > 0 || (await this.entriesIn(target, position)) === 0;
    return { target, position, unread: 0, setsPosition, replayed, deadLetters, skipped: unstarted };
  }

  private async isCovered(plan: Plan, agreed: Agreement | undefined): Promise<boolean> {
    if (plan.replayed + plan.skipped === 0) return true;
    if (!agreed || plan.replayed > agreed.replayed || plan.skipped > agreed.skipped) return false;
    // If the group has moved since the count, the same numbers may now stand for different entries.
    if (plan.unread > 0) return compareIds(plan.position, agreed.position) >= 0;
    if (plan.replayed === 0) return true;
    return (await this.replayOf(agreed.position, plan.position)).replayed === 0;
  }

  /** Resolves to `undefined`, with nothing changed, if the plan is out of date. */
  private async carryOut(plan: Plan, mayCostMore: boolean): Promise<SeekResult | undefined> {
    const { target, position } = plan;
    const from = plan.setsPosition ? await this.setPosition(plan, mayCostMore) : position;
    if (!from) return undefined;
    const readSince = await this.entriesIn(position, from);
    const unstarted = await this.pendingIn('-', target, 'skip-unstarted', this.redis.writer);
    await this.pendingIn(`(${target}`, '+', 'unread-unstarted', this.redis.writer);
    return {
      replayed: plan.replayed > 0 ? plan.replayed + readSince : 0,
      skipped: Math.max(plan.unread - readSince, 0) + unstarted,
      ...(plan.deadLetters ? { deadLetters: plan.deadLetters } : {}),
    };
  }

  /** Resolves to the position that the group had, or to `null` if it was not moved. */
  private async setPosition(
    { target, position }: Plan,
    mayCostMore: boolean,
  ): Promise<string | null> {
    const { store } = this.control;
    const { lastId, added } = await describeStream(this.redis, this.keys);
    const entriesRead = added - (await this.entriesIn(target, lastId));
    await store.run(FORGET_PASSED_IDS, [], this.redis);
    // Mark the unfinished messages and dead letters before the move, so that the replay can't reach
    // an entry that is not marked yet.
    if (compareIds(target, position) < 0) {
      await this.pendingIn(`(${target}`, '+', 'pass-over');
      await this.pendingIn('-', '+', 'mark-originals');
      await this.movedIn(target, position, 'pass-over');
      await this.deadIn(target, position, 'pass-over');
      await this.inPages(UNLINK_ENDED, '', []);
    }
    const args = [target, entriesRead, position, Number(mayCostMore)];
    const from = await store.run<string | null>(MOVE_GROUP, args, this.redis.writer);
    // After a move back the marks must stay. The replay removes each mark as it passes over that
    // entry.
    if (!from || compareIds(target, position) > 0)
      await store.run(FORGET_PASSED_IDS, [], this.redis);
    return from;
  }

  private consequenceOf(
    { replayed, skipped, deadLetters }: Plan,
    agreed: Agreement | undefined,
  ): string {
    const effects = [
      replayed > 0 && `run ${replayed} message(s) again`,
      skipped > 0 && `skip ${skipped} message(s) that it has not run`,
    ].filter(Boolean);
    const consequence = `Moving ${this.control.title} would ${effects.join(', and ')}.${deadLetters ? ` ${deadLettersLeft(deadLetters)}` : ''}`;
    return agreed
      ? `The group has gone on since the count, so it was not moved. Pause it to keep the count still. ${consequence}`
      : consequence;
  }

  private entriesIn(after: string, upTo: string): Promise<number> {
    return countEntries(this.redis, this.keys, after, upTo);
  }

  /** What a move back over this range would run again, and the dead letters that it would pass. */
  private async replayOf(
    after: string,
    upTo: string,
  ): Promise<Pick<SeekResult, 'replayed' | 'deadLetters'>> {
    const entries = await this.entriesIn(after, upTo);
    if (entries === 0) return { replayed: 0 };
    const pending = await this.pendingIn(`(${after}`, upTo, 'count');
    const moved = await this.movedIn(after, upTo, 'count');
    const deadLetters = await this.deadIn(after, upTo, 'count');
    return { replayed: Math.max(entries - pending - moved - deadLetters, 0), deadLetters };
  }

  private pendingIn(
    from: string,
    to: string,
    action: PendingAction,
    runner?: ScriptRunner,
  ): Promise<number> {
    return this.inPages(PENDING_RANGE, from, [to, action], runner);
  }

  private movedIn(after: string, upTo: string, action: 'count' | 'pass-over'): Promise<number> {
    return this.inPages(MOVED_RANGE, '', [after, upTo, action]);
  }

  /** Counts messages, since a replay by an older release may have given one a second letter. */
  private async deadIn(
    after: string,
    upTo: string,
    action: 'count' | 'pass-over',
  ): Promise<number> {
    const dead = new Set<string>();
    for (let from: string | null = '-'; from !== null;) {
      const [cursor, ids]: [string | null, string[]] = await this.control.store.run(
        DEAD_RANGE,
        [from, after, upTo, action],
        this.redis,
      );
      for (const id of ids) dead.add(id);
      from = cursor;
    }
    return dead.size;
  }

  /** Runs a script that takes a cursor before its arguments, and adds up its counts. */
  private async inPages(
    script: GroupScript,
    first: string,
    args: readonly Argument[],
    runner: ScriptRunner = this.redis,
  ): Promise<number> {
    let total = 0;
    for (let from: string | null = first; from !== null;) {
      const [cursor, count]: [string | null, number] = await this.control.store.run(
        script,
        [from, ...args],
        runner,
      );
      total += count;
      from = cursor;
    }
    return total;
  }
}

type Agreement = Pick<Plan, 'target' | 'position' | 'replayed' | 'skipped'>;

function agreementOf([target = '', position = '', replayed, skipped]: string[]): Agreement {
  return { target, position, replayed: Number(replayed), skipped: Number(skipped) };
}
