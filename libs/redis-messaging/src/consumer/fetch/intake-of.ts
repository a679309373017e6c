import type { Report } from '../../events.js';
import type { StreamHandlerDefinition } from '../handler-definition.js';
import { queueIntake } from './queue-intake.js';
import { orderedIntake, plainIntake, type ReadStrategy } from './read-strategy.js';

/** Chooses how a handler gets its new entries. */
export function intakeOf(
  { label, source: { keys }, settings }: StreamHandlerDefinition,
  report: Report,
): ReadStrategy {
  if (keys.list) return queueIntake(keys.list);
  if (!settings.ordered) return plainIntake();
  const message = `${label} is ordered, but got a message with no key, which waits for no other. Pass "key" to add(). "by" names a field of the entry, and doesn't look inside a JSON payload.`;
  return orderedIntake(settings.ordered, () => report({ type: 'warning', message }));
}
