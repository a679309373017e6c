import { performance } from 'node:perf_hooks';
import { isRefusal } from '../../redis/call-error.js';
import type { ReadReply } from '../../store/fetch-replies.js';
import type { GroupScript } from '../../store/group-script.js';
import type { LineRules } from '../../store/lua/lines.js';
import type { ReadScripts } from '../../store/read-scripts.js';
import { StreamHandlerDefinition } from '../handler-definition.js';
import { type Demand, NO_DEMAND } from './fetch-state.js';

/** How many entries one read puts in their lines. */
const ENTRIES_PER_READ = 500;
/** How long a take waits for the reads to reach the end of the stream, where there may be an entry that goes first. */
const CATCH_UP_MS = 250;

/** Once Redis has been found full, entries are read only as they are needed for this long. */
const FULL_MS = 5000;

/** The rules of a handler's lines, unless none of its options needs any. */
export function lineRulesOf({ settings, source }: StreamHandlerDefinition): LineRules | undefined {
  const { priorities, fair, perKey, globalConcurrency, ordered, rateLimit } = settings;
  const hasKeys = fair === true || perKey !== undefined;
  if (!priorities && !hasKeys && globalConcurrency === undefined) return undefined;
  const { schemas, typeField, defaultType } = source.contract;
  const handled = Object.fromEntries(Array.from(schemas?.keys() ?? [], (type) => [type, true]));
  return {
    types: schemas && { field: typeField!, default: defaultType, handled },
    hasPriorities: priorities === true,
    by: hasKeys ? (ordered ? ordered.by : '_key') : undefined,
    globalConcurrency,
    rateLimit,
    keyConcurrency: perKey?.concurrency,
    keyRateLimit: perKey?.rateLimit,
  };
}

/** Decides how much a consumer reads into its group's lines, and when it takes from them. */
export class LineIntake {
  /** The `LineRules`, as JSON. */
  readonly rules: string;
  /** Whether the lines had no new message at the last take, and no read has added any since. */
  needsMore = false;
  /** Only then can an entry far down the stream be the next to start. */
  private readonly reorders: boolean;
  private behindSince: number | undefined;
  private foundFullAt = -Infinity;

  constructor(rules: LineRules) {
    this.rules = JSON.stringify(rules);
    this.reorders = rules.hasPriorities || rules.by !== undefined;
  }

  private get readsAhead(): boolean {
    return this.reorders && performance.now() - this.foundFullAt > FULL_MS;
  }

  adjust(demand: Demand, isCaughtUp: boolean): Demand {
    // Where the consumer wants fewer new entries, Redis is full and runs fail. Here new ones come through takes.
    const taken = { ...demand, room: demand.newRoom };
    if (!this.readsAhead) return { ...taken, newRoom: this.needsMore ? demand.newRoom : 0 };
    const now = performance.now();
    this.behindSince = isCaughtUp ? undefined : (this.behindSince ?? now);
    const isCatchingUp = this.behindSince !== undefined && now - this.behindSince < CATCH_UP_MS;
    return { ...(isCatchingUp ? NO_DEMAND : taken), newRoom: ENTRIES_PER_READ };
  }

  /** `run` calls one of the scripts. */
  async read(
    scripts: ReadScripts,
    run: (script: GroupScript) => Promise<ReadReply>,
  ): Promise<ReadReply> {
    try {
      const result = await run(this.readsAhead ? scripts.ahead : scripts.intoLines);
      if (result[4]) this.needsMore = false;
      return result;
    } catch (error) {
      if (!isRefusal(error, 'OOM')) throw error;
      this.foundFullAt = performance.now();
      return [[], 'behind'];
    }
  }
}
