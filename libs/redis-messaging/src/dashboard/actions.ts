import { invalidOption } from '../options/checks.js';
import { type Calls, outboxOf } from './call.js';
import type { Actions } from './protocol.js';

export const ACTIONS: Calls<Actions> = {
  redrive: ({ admin, stream, options, signal }) => admin.redrive(stream, { ...options, signal }),
  discard: ({ admin, stream, options, signal }) => admin.discard(stream, { ...options, signal }),
  pause: ({ admin, stream, options }) => admin.pause(stream, options),
  resume: ({ admin, stream, options }) => admin.resume(stream, options),
  seek: ({ admin, stream, options }) => admin.seek(stream, options),
  remove: ({ admin, stream, options }) => admin.removeGroup(stream, options),
  retry: ({ admin, stream, options, signal }) => admin.retryNow(stream, { ...options, signal }),
  skip: ({ admin, stream, options, signal }) => admin.skip(stream, { ...options, signal }),
  'cancel-job': ({ admin, stream, options }) => admin.cancelJob(stream, options),
  'cancel-schedule': ({ admin, stream, options }) => admin.cancelSchedule(stream, options),
  'run-repeat': ({ admin, stream, options }) => admin.runRepeat(stream, options),
  signal: ({ admin, stream, options }) =>
    admin.signal(stream, { ...options, payload: parsePayload(options.payload) }),
  'outbox-resend': (call) => outboxOf(call).resend(call.options),
  'outbox-discard': (call) => outboxOf(call).discard(call.options),
};

function parsePayload(json: string = ''): unknown {
  try {
    return JSON.parse(json.trim() || 'null');
  } catch {
    throw invalidOption(
      'The payload must be JSON, such as {"ok": true}. Put text in double quotes.',
    );
  }
}
