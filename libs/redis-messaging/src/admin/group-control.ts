import { sleep } from '../async/timers.js';
import { TAKE_PERIOD_MS } from '../consumer/fetch/prefetcher.js';
import { RedisMessagingError } from '../errors.js';
import { relayEvents } from '../jobs/cross-slot-events.js';
import { RELEASE_KEPT_LETTERS, REMOVE_GROUP, SET_PAUSED } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { GroupStore } from '../store/group-store.js';
import { describeStream, lastIdsOf } from '../store/stream-counts.js';
import type { StreamKeys } from '../wire/keys.js';
import { type Confirm, Question } from './confirmation.js';
import { notFound } from './not-found.js';
import { type GroupFigures, measureGroup } from './stream-stats.js';

/** Pauses and removes one group, for every process that shares it. */
export class GroupControl {
  readonly title: string;
  readonly store: GroupStore;

  constructor(
    private readonly runtime: Runtime,
    readonly keys: StreamKeys,
    readonly group: string,
  ) {
    this.store = new GroupStore(runtime, keys, group);
    this.title = `the group "${group}" of "${keys.name}"`;
  }

  /** Pausing resolves once every consumer has had time to notice. */
  async setPaused(isPaused: boolean): Promise<void> {
    await this.measure();
    const { store, runtime } = this;
    const hasClosed = await store.run<0 | 1>(SET_PAUSED, [Number(isPaused)], runtime.redis.writer);
    if (hasClosed) runtime.report({ type: 'breaker', ...store.names, status: 'closed' });
    if (isPaused) await sleep(TAKE_PERIOD_MS * 1.25);
  }

  /** Resolves to the number of unfinished messages that were dropped with the group. */
  async remove(confirm: Confirm, checkSettled: () => Promise<void>): Promise<number> {
    const { keys, group, runtime } = this;
    const question = new Question(['removeGroup', keys.stream, group]);
    const agreed = typeof confirm === 'string' ? question.boundsOf(confirm) : undefined;
    const isUnbounded = confirm === true || agreed?.length === 0;
    // An earlier removal may have been cut short.
    if (!(await this.store.exists(runtime.redis))) await this.tidyUp();

    for (;;) {
      const lastIds = await lastIdsOf(runtime.redis, keys, group);
      const unfinished = await this.unfinishedOfIdle();
      await checkSettled();
      const bounds = [...lastIds, unfinished];
      if (unfinished > 0 && !isUnbounded && String(bounds) !== String(agreed)) {
        const cost = `Removing ${this.title} would drop ${unfinished} message(s) that it has not finished`;
        if (!agreed) throw question.ask(`${cost}.`, unfinished, bounds);
        // On a busy stream the count changes every time. So the second confirmation has no bounds,
        // and its text says that it also covers later messages.
        const consequence = `The count has changed, so nothing was removed. ${cost}, and any more that reach it before you answer.`;
        throw question.ask(consequence, unfinished, []);
      }
      const args = [runtime.settings.lease, ...(isUnbounded ? [] : lastIds)];
      const removed = await this.store.run<0 | 1>(REMOVE_GROUP, args, runtime.redis.writer);
      if (!removed) continue;
      await this.tidyUp();
      return unfinished;
    }
  }

  /**
   * Throws if there is no such group, so that a call with a mistyped name never seems to succeed.
   */
  async measure(): Promise<GroupFigures> {
    const state = await measureGroup(this.runtime, this.store);
    if (state) return state;
    const { groups } = await describeStream(this.runtime.redis, this.keys);
    throw notFound(this.keys.name, this.group, groups);
  }

  /** Ends the removed group's jobs and tells their parents, since no consumer is left to do so. */
  private async tidyUp(): Promise<void> {
    while (await this.store.repair(this.runtime.redis.writer));
    await relayEvents(this.runtime, this.store);
    let cursor = '0';
    do cursor = await this.store.run<string>(RELEASE_KEPT_LETTERS, [cursor], this.runtime.redis);
    while (cursor !== '0');
  }

  private async unfinishedOfIdle(): Promise<number> {
    const { consumers, lag, pending, suspended, listed } = await this.measure();
    if (consumers === 0) return lag + pending + suspended - listed;
    throw new RedisMessagingError(
      'GROUP_IN_USE',
      `${consumers} consumer(s) are running in ${this.title}, and would make it again. Stop them first.`,
    );
  }
}
