import { performance } from 'node:perf_hooks';
import type { HandlerSettings } from '../../options/handler-options.js';
import type { LineRules } from '../../store/lua/lines.js';
import { type Demand, NO_DEMAND } from './fetch-state.js';

/** How many entries one read puts in their lines. */
const ENTRIES_PER_READ = 500;
/** How long a take waits for the reads to reach the end of the stream, where there may be an entry that goes first. */
const CATCH_UP_MS = 250;

/** The rules of a handler's lines, unless none of its options needs any. */
export function lineRulesOf(settings: HandlerSettings): LineRules | undefined {
  const { priorities, fair, perKey, globalConcurrency, ordered, rateLimit } = settings;
  const hasKeys = fair === true || perKey !== undefined;
  if (!priorities && !hasKeys && globalConcurrency === undefined) return undefined;
  return {
    hasPriorities: priorities === true,
    by: hasKeys ? (ordered ? ordered.by : '_key') : undefined,
    globalConcurrency,
    // A message that waited here for its permit would hold its slots, and start later than they say.
    rateLimit: hasSharedLimits(settings) ? rateLimit : undefined,
    keyConcurrency: perKey?.concurrency,
    keyRateLimit: perKey?.rateLimit,
  };
}

/** Whether Redis decides when a message starts, so that a consumer takes only what it can start at once. */
export function hasSharedLimits({ perKey, globalConcurrency }: HandlerSettings): boolean {
  return perKey !== undefined || globalConcurrency !== undefined;
}

/** Decides how much a consumer reads into its group's lines, and when it takes from them. */
export class LineIntake {
  /** The `LineRules`, as JSON. */
  readonly rules: string;
  /** Whether the last take found the lines empty, and a slot free. */
  needsMore = false;
  /** Only then can an entry far down the stream be the next to start. */
  private readonly reorders: boolean;
  private behindSince: number | undefined;

  constructor(rules: LineRules) {
    this.rules = JSON.stringify(rules);
    this.reorders = rules.hasPriorities || rules.by !== undefined;
  }

  adjust(demand: Demand, isCaughtUp: boolean, now: number = performance.now()): Demand {
    if (!this.reorders) return { ...demand, newRoom: this.needsMore ? demand.newRoom : 0 };
    this.behindSince = isCaughtUp ? undefined : (this.behindSince ?? now);
    const isCatchingUp = this.behindSince !== undefined && now - this.behindSince < CATCH_UP_MS;
    return { ...(isCatchingUp ? NO_DEMAND : demand), newRoom: ENTRIES_PER_READ };
  }
}
