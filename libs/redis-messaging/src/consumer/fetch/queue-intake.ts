import { performance } from 'node:perf_hooks';
import { isRefusal } from '../../redis/call-error.js';
import type { Connection } from '../../redis/connection.js';
import { READ_AHEAD, READ_INTO_QUEUES, TAKE_QUEUED } from '../../redis/scripts.generated.js';
import type { ReadReply, TakeArguments, TakeReply } from '../../store/fetch-replies.js';
import type { GroupScript } from '../../store/group-script.js';
import type { GroupStore } from '../../store/group-store.js';
import type { QueueRules } from '../../store/queue-rules.js';
import type { Dispatcher } from '../dispatch/dispatcher.js';
import type { RateLimiter } from '../dispatch/rate-limiter.js';
import { type Demand, NO_DEMAND } from './fetch-state.js';

/** How many entries one read puts in their queues. */
const ENTRIES_PER_READ = 500;
/**
 * How long a take waits for reads to reach the end of the stream, since an unread entry may have to
 * start first.
 */
const READ_WAIT_MS = 250;
/** How long lower priorities wait for all due and woken messages to be queued, since one of those may go first. */
const READY_WAIT_MS = 5000;
/** After Redis is found to be full, entries are read only on demand for this long. */
const FULL_MS = 5000;

/** Reads into a group's queues and takes from them, and decides how far to work ahead. */
export class QueueIntake {
  private readonly rules: string;
  /** On Redis's clock. The rules of the consumer that booted last are the group's. */
  private readonly bootedAt: number;
  /** Whether priorities or keys can make a message far down the backlog the next to start. */
  private readonly reorders: boolean;
  /** Whether the queues had no new message at the last take, and no read has added any since. */
  private needsNew = false;
  private unreadSince: number | undefined;
  /** Set while takes leave ready messages outside the queues. */
  private unqueuedSince: number | undefined;
  private foundFullAt = -Infinity;

  constructor(
    private readonly store: GroupStore,
    rules: QueueRules,
    private readonly rateLimiter: RateLimiter | undefined,
    /** Set for a batch handler. */
    private readonly batches: Pick<Dispatcher, 'keepBatchSlots' | 'grant'> | undefined,
  ) {
    this.rules = JSON.stringify(rules);
    this.bootedAt = store.time;
    this.reorders = rules.hasPriorities || rules.by !== undefined;
  }

  private get worksAhead(): boolean {
    return this.reorders && performance.now() - this.foundFullAt > FULL_MS;
  }

  adjust({ free, newRoom }: Demand, isCaughtUp: boolean): Demand {
    // New entries come through takes here, so the limit on them at `maxmemory` applies to takes.
    const taken = { free, room: newRoom };
    if (!this.worksAhead) return { ...taken, newRoom: this.needsNew ? newRoom : 0 };
    const now = performance.now();
    this.unreadSince = isCaughtUp ? undefined : (this.unreadSince ?? now);
    const waitsForReads = now - (this.unreadSince ?? -Infinity) < READ_WAIT_MS;
    return {
      ...(waitsForReads ? NO_DEMAND : taken),
      newRoom: ENTRIES_PER_READ,
      takesAhead: this.unqueuedSince !== undefined,
    };
  }

  /** `run` calls a script, with the rules as its last argument. */
  async read(run: (script: GroupScript, rules: string) => Promise<ReadReply>): Promise<ReadReply> {
    try {
      const reply = await run(this.worksAhead ? READ_AHEAD : READ_INTO_QUEUES, this.rules);
      const [, , , , queued] = reply;
      if (queued) this.needsNew = false;
      return reply;
    } catch (error) {
      if (!isRefusal(error, 'OOM')) throw error;
      this.foundFullAt = performance.now();
      return [[], 'behind'];
    }
  }

  async take(args: TakeArguments, connection: Connection): Promise<TakeReply> {
    const now = performance.now();
    const mayWait = this.worksAhead && now - (this.unqueuedSince ?? now) < READY_WAIT_MS;
    const unused = this.rateLimiter?.handBackSpare() ?? [];
    const slots = JSON.stringify(this.batches?.keepBatchSlots()) ?? '';
    const reply = await this.store.run<TakeReply>(
      TAKE_QUEUED,
      [...args, this.rules, this.bootedAt, Number(mayWait), slots, ...unused.flat()],
      connection,
    );
    const [, , , , , , [needsNew, hasUnqueued, permits, batchSlots] = []] = reply;
    this.needsNew = needsNew === 1;
    this.unqueuedSince = hasUnqueued ? (this.unqueuedSince ?? now) : undefined;
    if (permits) this.rateLimiter?.accept(permits);
    if (typeof batchSlots === 'number') this.batches?.grant(batchSlots);
    return reply;
  }
}
