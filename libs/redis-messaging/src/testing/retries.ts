import type { Registration } from '../consumer/consumers.js';
import { COUNT_RETRIES } from '../redis/scripts.generated.js';
import type { TestEngine } from './test-engine.js';

/** The messages in a group's set of retries, as a test must wait for them. */
export interface Retries {
  /** How many began under a version that no attached app has. They never run. */
  readonly left: number;
  /** How many others are not due yet. */
  readonly later: number;
  /** The ms until the first of those others has fallen due. */
  readonly dueIn: number;
}

export async function countRetries(
  engines: readonly TestEngine[],
  { group }: Registration,
): Promise<Retries> {
  const versions = engines
    .filter((engine) => !engine.hasEnded)
    .flatMap((engine) => engine.consumers.all)
    .filter(
      (each) => each.group.keys.stream === group.keys.stream && each.group.name === group.name,
    )
    .map(({ handler }) => handler.settings.version ?? 1);
  const [left, later, dueIn] = await group.run<[number, number, number | null]>(COUNT_RETRIES, [
    Math.max(1, ...versions),
  ]);
  return { left, later, dueIn: dueIn ?? Infinity };
}
