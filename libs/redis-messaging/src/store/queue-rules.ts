import type { HandlerSettings, RateLimit } from '../options/handler-options.js';

/** How a group with queues hands out their messages. Scripts get it as JSON. */
export interface QueueRules {
  readonly hasPriorities: boolean;
  /** The field that holds the key, if each key has its own queue. */
  readonly by: string | undefined;
  readonly globalConcurrency: number | undefined;
  readonly rateLimit: RateLimit | undefined;
  readonly keyConcurrency: number | undefined;
  readonly keyRateLimit: RateLimit | undefined;
}

/** `undefined` if none of the options needs queues. */
export function queueRulesOf(settings: HandlerSettings): QueueRules | undefined {
  const { priorities, fair, perKey, globalConcurrency, ordered, rateLimit } = settings;
  const hasKeys = fair === true || perKey !== undefined;
  if (!priorities && !hasKeys && globalConcurrency === undefined) return undefined;
  return {
    hasPriorities: priorities === true,
    by: hasKeys ? (ordered ? ordered.by : '_key') : undefined,
    globalConcurrency,
    rateLimit,
    keyConcurrency: perKey?.concurrency,
    keyRateLimit: perKey?.rateLimit,
  };
}
