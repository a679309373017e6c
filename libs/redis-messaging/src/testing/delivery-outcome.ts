import type { Outcome } from '../consumer/execute/outcome.js';
import type { DeadLetterReason } from '../wire/dead-letter.js';
import type { Journal } from '../wire/journal.js';
import { markSteps } from './given-steps.js';
import type { OfflineMessage } from './offline-message.js';

type Verdict =
  /** `result` is what the handler returned, where it returned anything. */
  | { readonly status: 'acknowledged'; readonly result?: unknown }
  /** It has reached waits that `steps` has no outcome for. */
  | { readonly status: 'suspended'; readonly waits: string[] }
  | { readonly status: 'retry'; readonly error: unknown; readonly delay: number }
  /** The handler called `ctx.cancel(reason)`, and no undo is left. */
  | { readonly status: 'cancelled'; readonly reason: string; readonly undone: string[] }
  | { readonly status: 'dead-letter'; readonly error: unknown; readonly reason: DeadLetterReason }
  /** It began under this `version`, which is higher than the handler's, and is left to a newer process. */
  | { readonly status: 'left'; readonly version: number };

/** What would become of the message. */
export type DeliveryOutcome = Verdict & {
  /** The outcomes of its steps and waits so far. Give them to the next `deliver` to go on with this message. */
  readonly steps: Record<string, unknown>;
  /** The steps whose `undo` has run, if any. */
  readonly undone?: string[];
  /** For a dead letter, the steps whose `undo` has not run, if any. */
  readonly notUndone?: string[];
};

export function presentOutcome(outcome: Outcome, message: OfflineMessage): DeliveryOutcome {
  const journal = message.journal.read();
  const verdict = verdictOn(outcome, journal, message.returned);
  const [undone, notUndone] = [namesOf(journal, true), namesOf(journal, false)];
  return {
    ...verdict,
    steps: stepsOf(message, journal, verdict.status),
    ...(undone.length > 0 && { undone }),
    ...(verdict.status === 'dead-letter' && notUndone.length > 0 && { notUndone }),
  };
}

function verdictOn(outcome: Outcome, journal: Journal, result: unknown): Verdict {
  switch (outcome.next) {
    case 'pass-on':
      return verdictOn(outcome.otherwise, journal, result);
    case 'suspend':
      return {
        status: 'suspended',
        waits: outcome.waits.map((wait) => JSON.parse(wait.name) as string),
      };
    case 'leave':
      return { status: 'left', version: outcome.version };
    case 'retry':
      return { status: 'retry', error: outcome.error, delay: outcome.delay };
    case 'dead-letter':
      if (outcome.reason !== 'cancelled' || journal.undoable(false).length > 0)
        return { status: 'dead-letter', error: outcome.error, reason: outcome.reason };
      return { status: 'cancelled', reason: journal.decision!.error.message, undone: [] };
    default:
      return { status: 'acknowledged', ...(result !== undefined && { result }) };
  }
}

/** The next run of a dead letter is its redrive. */
function stepsOf(
  { entry, journal: { lines } }: OfflineMessage,
  journal: Journal,
  status: Verdict['status'],
): Record<string, unknown> {
  if (status === 'acknowledged' && lines === '') return {};
  const isRedrive = status === 'dead-letter' && journal.decision?.undoing !== 'cancelled';
  return markSteps(journal.results(), {
    id: entry.id,
    lines: isRedrive ? `${lines}{"redriven":true}\n` : lines,
    hasRun: entry.hasRun || status === 'retry' || status === 'dead-letter',
  });
}

function namesOf(journal: Journal, isUndone: boolean): string[] {
  return journal.undoable(isUndone).map(({ name }) => name);
}
