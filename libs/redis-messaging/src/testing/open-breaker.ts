import type { Registration } from '../consumer/consumers.js';
import { MEASURE_BREAKER } from '../redis/scripts.generated.js';

/** An open breaker, as a test must wait for it. */
export interface OpenBreaker {
  /** The ms until a trial is due. */
  readonly trialIn: number;
  readonly mayHaveUndos: boolean;
}

export async function findOpenBreaker({
  handler,
  group,
}: Registration): Promise<OpenBreaker | undefined> {
  const reply =
    handler.settings.breaker && (await group.run<[number, 0 | 1] | null>(MEASURE_BREAKER, []));
  return reply ? { trialIn: reply[0], mayHaveUndos: reply[1] === 1 } : undefined;
}
