import { Deferred } from '../async/deferred.js';
import { nextTurn, within } from '../async/timers.js';
import { WaitGroup } from '../async/wait-group.js';
import { RedisMessagingError } from '../errors.js';
import type { Journal } from '../wire/journal.js';

/**
 * How long a parallel branch gets to reach its next step. The time doubles with each failed
 * attempt.
 */
const FIRST_MOMENT_MS = 1000;
const LONGEST_MOMENT_MS = 8000;

/** Tracks whether a handler reaches a given set of stored steps. */
export class CatchUp {
  /** The stored outcomes that are on their way to the handler. */
  readonly replaying = new WaitGroup();
  private progress: Deferred | undefined;

  /** @param failures The message's failed attempts so far. */
  constructor(
    readonly unreached: Set<string>,
    private readonly journal: Journal,
    private readonly failures: number,
  ) {}

  /**
   * The ms to wait for parallel branches. It is 0 if the journal shows that there were none, which
   * it can show only if it has a version line and the unreached steps are all required.
   */
  get moment(): number {
    const { isParallel, version, steps } = this.journal;
    const hasOptional = [...this.unreached].some((name) => steps.get(name)?.isOptional);
    if (!isParallel && version !== undefined && !hasOptional) return 0;
    return Math.min(FIRST_MOMENT_MS * 2 ** this.failures, LONGEST_MOMENT_MS);
  }

  reach(name: string): void {
    this.unreached.delete(name);
    this.noteProgress();
  }

  noteProgress(): void {
    this.progress?.resolve();
    this.progress = undefined;
  }

  /** Resolves once the handler has gone as far as the stored outcomes take it. */
  async replayed(): Promise<void> {
    do {
      await this.replaying.idle();
      await nextTurn();
    } while (this.replaying.isBusy);
  }

  /** Resolves to whether the handler made progress within `ms`. */
  async progresses(ms: number, signal?: AbortSignal): Promise<boolean> {
    return ms > 0 && within(ms, (this.progress ??= new Deferred()).promise, signal);
  }

  /** Resolves to whether the handler reaches all the steps while new steps are held back. */
  async completes(): Promise<boolean> {
    do await this.replayed();
    while (this.unreached.size > 0 && (await this.progresses(this.moment)));
    return this.unreached.size === 0;
  }
}

/** @param instead What the handler did, as in `called "pay"`. */
export function stepsChanged(
  stored: string,
  instead: string,
  version: number,
): RedisMessagingError {
  return new RedisMessagingError(
    'STEPS_CHANGED',
    `The message has the step "${stored}", but its handler ${instead} without reaching it. If a deploy changed the steps, roll it back, or keep the old steps for ctx.version ${version}. Otherwise put whatever decides the handler's path in a step.`,
  );
}
