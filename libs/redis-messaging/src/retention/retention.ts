import { performance } from 'node:perf_hooks';
import { Periodic } from '../async/periodic.js';
import type { RetentionPolicy } from '../options/retention-options.js';
import type { Runtime } from '../runtime.js';
import { TRIMMING } from '../wire/constants.generated.js';
import type { StreamKeys } from '../wire/keys.js';
import { excerpt } from '../wire/redact.js';
import { GrowthWatch } from './growth-watch.js';
import { policyOf } from './policy.js';
import { type Holdup, trim } from './trim.js';

interface Tracked {
  readonly keys: StreamKeys;
  policy: RetentionPolicy | undefined;
  /** How many handlers and rules name the stream. While any does, it is not forgotten. */
  pins: number;
  wasAddedTo: boolean;
  /** Since its last visit, it has had more than one batch added or has had messages finished. */
  isBusy: boolean;
  /** By more waiting messages than a trim steps over. */
  isHeldUp?: boolean;
  visitedAt: number;
}

const TRIM_PERIOD = 1000;
/** Streams with no limit are only measured, so that an idle process stays quiet. */
const MEASURE_PERIOD = 30_000;
/** For busy streams, and again for quiet ones, so that many quiet ones delay no busy one. */
const MAX_VISITS_PER_TURN = 100;
const WORRYING_LENGTH = 1_000_000;

/** Trims the streams that this process handles or adds to, and warns of one that only grows. */
export class Retention {
  private readonly streams = new Map<string, Tracked>();
  private readonly warnedOf = new Set<string>();
  private readonly upkeep: Periodic = new Periodic(
    TRIM_PERIOD,
    () => this.visitDue(),
    (error) => this.runtime.reportError('applying retention', error),
  );
  private readonly growth: GrowthWatch;

  constructor(private readonly runtime: Runtime) {
    this.growth = new GrowthWatch(runtime);
  }

  start(): void {
    this.applyRules();
    this.upkeep.start();
    this.growth.start();
  }

  stop(): void {
    this.upkeep.stop();
    this.growth.stop();
  }

  /** One last pass after `stop`, over the streams that have changed since their last visit. */
  async trimChanged(deadline: number): Promise<void> {
    for (const stream of this.streams.values()) {
      let hasMore = stream.policy !== undefined && (stream.wasAddedTo || stream.isBusy);
      while (hasMore && performance.now() < deadline) hasMore = await this.tryVisit(stream);
    }
  }

  pin(keys: StreamKeys, isPinned: boolean): void {
    this.track(keys).pins += isPinned ? 1 : -1;
    if (isPinned) this.growth.noteActivity(keys);
  }

  noteAdd(keys: StreamKeys, bytes?: number): void {
    this.growth.noteActivity(keys, bytes);
    const stream = this.track(keys);
    stream.isBusy ||= stream.wasAddedTo;
    stream.wasAddedTo = true;
  }

  /** A handler has finished some of its messages, which can then be trimmed. */
  noteProgress(keys: StreamKeys): void {
    const stream = this.streams.get(keys.stream);
    if (!stream) return;
    stream.isBusy = true;
    this.growth.noteActivity(keys);
  }

  /** A stream that was written to during the boot is tracked before the features' rules are known. */
  private applyRules(): void {
    for (const stream of this.streams.values()) stream.policy = policyOf(this.runtime, stream.keys);
    for (const name of this.runtime.features.retention.keys()) {
      const isKnown = [...this.streams.values()].some(({ keys }) => keys.name === name);
      if (!isKnown && !name.includes('*'))
        this.pin(this.runtime.sourceOf({ kind: 'stream', name }).keys, true);
    }
  }

  private track(keys: StreamKeys): Tracked {
    let stream = this.streams.get(keys.stream);
    if (!stream) {
      const policy = policyOf(this.runtime, keys);
      stream = { keys, policy, pins: 0, wasAddedTo: false, isBusy: false, visitedAt: -Infinity };
      this.streams.set(keys.stream, stream);
    }
    return stream;
  }

  /** Resolves to the pause before the next turn. */
  private async visitDue(): Promise<number> {
    let pause = TRIM_PERIOD;
    for (const stream of this.due()) {
      if (this.upkeep.isStopped) break;
      stream.visitedAt = performance.now();
      if (await this.tryVisit(stream)) [pause, stream.visitedAt] = [0, -Infinity];
    }
    return pause;
  }

  /** Busy streams first. Of each kind, those that have waited longest. */
  private due(): Tracked[] {
    const now = performance.now();
    const due = [...this.streams.values()]
      .filter(
        ({ policy, visitedAt }) => now - visitedAt >= (policy ? TRIM_PERIOD / 2 : MEASURE_PERIOD),
      )
      .sort((a, b) => a.visitedAt - b.visitedAt || 0);
    const isBusy = (stream: Tracked): boolean => stream.policy !== undefined && stream.isBusy;
    return [
      ...due.filter(isBusy).slice(0, MAX_VISITS_PER_TURN),
      ...due.filter((stream) => !isBusy(stream)).slice(0, MAX_VISITS_PER_TURN),
    ];
  }

  private tryVisit(stream: Tracked): Promise<boolean> {
    return this.visit(stream).catch((error: unknown) => {
      this.runtime.reportError(`applying retention to "${stream.keys.name}"`, error);
      return false;
    });
  }

  /** Resolves to whether there is more to remove now. */
  private async visit(stream: Tracked): Promise<boolean> {
    const { keys, policy = {}, wasAddedTo } = stream;
    stream.wasAddedTo = stream.isBusy = false;
    const { length, deadLetters, hasMore, holdup } = await trim(this.runtime.server, keys, policy);
    stream.isBusy ||= hasMore;
    if (holdup && !stream.isHeldUp) this.warnOfHoldup(keys, holdup);
    stream.isHeldUp = holdup !== undefined;
    const { maxAge, maxLength } = policy;
    if ((maxAge ?? maxLength) === undefined && length > WORRYING_LENGTH) this.warnOfGrowth(keys);

    const hasWorkLeft =
      (maxAge !== undefined && length > 0) || length > (maxLength ?? Infinity) || deadLetters > 0;
    const isInUse = stream.pins > 0 || wasAddedTo || stream.wasAddedTo;
    if (!hasWorkLeft && !isInUse) this.streams.delete(keys.stream);
    return hasMore;
  }

  private warnOfHoldup({ name }: StreamKeys, { group, key }: Holdup): void {
    const oldest =
      key === '' ? '' : `, the oldest with the key ${JSON.stringify(excerpt(key, 200))}`;
    this.runtime.report({
      type: 'warning',
      message: `Retention can't trim "${name}", since over ${TRIMMING.MAX_STEPPED_OVER} messages wait in the group "${group}"${oldest}. The stream grows until they have run, or a move has skipped them.`,
    });
  }

  private warnOfGrowth({ name }: StreamKeys): void {
    if (this.warnedOf.has(name)) return;
    this.warnedOf.add(name);
    this.runtime.report({
      type: 'warning',
      message: `The stream "${name}" holds over a million entries, and will grow until Redis is full. Give it a "maxAge" or "maxLength" in the "retention" option, which removes only finished entries.`,
    });
  }
}
