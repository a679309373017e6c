import { RedisMessagingError } from '../../errors.js';
import type { Runtime } from '../../runtime.js';
import type { GroupStore } from '../../store/group-store.js';
import type { OutcomeWriter } from '../record/outcome-writer.js';
import type { InvokerHost } from './invoker.js';

/** Gives an invoker its group in Redis. Its calls sit out an outage, as acknowledgements do. */
export function invokerHost(
  runtime: Runtime,
  group: GroupStore,
  settler: OutcomeWriter,
): InvokerHost {
  return {
    ...group.names,
    streamKey: group.keys.stream,
    maxMessageBytes: runtime.settings.maxMessageBytes,

    async saveStep(delivery, line): Promise<void> {
      const save = (): Promise<boolean> =>
        group.saveStep(delivery, line, settler.signal).then(() => true);
      if (await settler.persist('storing a step', save)) return;
      throw new RedisMessagingError('SHUTDOWN', 'The app shut down before the step was stored.');
    },

    expire({ id }, expiresAt): boolean {
      if (group.time <= expiresAt) return false;
      runtime.report({ type: 'expired', ...group.names, id });
      return true;
    },

    async isStillInStream(id): Promise<boolean> {
      return (await settler.persist('finding a dead letter', () => group.hasEntry(id))) ?? false;
    },
  };
}
