import type { Journal } from '../wire/journal.js';

/**
 * What a run does when its handler calls a step, a wait or a set of children.
 *
 * - `rethrow`: throws the stored error that an earlier run caught.
 * - `return`: returns the stored outcome.
 * - `start`: does the work, or goes on with work that has begun.
 * - `catch-up`: starts only if the handler first reaches every stored step.
 * - `block`: does nothing, since the message is being undone.
 */
export type NextAction = 'rethrow' | 'return' | 'start' | 'catch-up' | 'block';

/** A call, and how far its run has come. */
export interface Call {
  readonly name: string;
  /** How many errors this run has been given under that name. */
  readonly errors: number;
  readonly isChecked: boolean;
  /** How many of the `requiredSteps` the handler has yet to reach. */
  readonly unreached: number;
}

export function nextAction(
  journal: Journal,
  { name, errors, isChecked, unreached }: Call,
): NextAction {
  const stored = journal.steps.get(name);
  if (isChecked && stored?.caught?.[errors]) return 'rethrow';
  if (stored?.endedAt) return 'return';
  if (journal.decision) return 'block';
  return isChecked && unreached > 0 && !stored ? 'catch-up' : 'start';
}

/**
 * Whether a run is checked for changed steps. A message that has waited or has an undo has a
 * version line, unless its journal is of format 1 or 2. Those formats don't record thrown errors,
 * so a run can take a different path even though the code has not changed.
 */
export function isChecked(journal: Journal, setsVersion: boolean): boolean {
  return journal.version !== undefined || (setsVersion && !journal.hasWaited && !journal.hasUndo);
}

/** The steps and sets of children that a run must reach before it starts anything new. */
export function requiredSteps(journal: Journal): string[] {
  const names: string[] = [];
  for (const { name, wait, isOptional } of journal.steps.values())
    if (!wait && !isOptional) names.push(name);
  return names;
}

/** The version under which a message began. `hasRun` is whether a run of it has failed or crashed. */
export function versionOf(journal: Journal, hasRun: boolean, handlerVersion: number): number {
  if (journal.version !== undefined) return journal.version;
  if (journal.steps.size > 0) return 1;
  // No step has begun, so an older process may take the message, as after a rollback.
  if (journal.triedVersion !== undefined) return Math.min(journal.triedVersion, handlerVersion);
  return hasRun ? 1 : handlerVersion;
}
