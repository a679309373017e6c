import { ConfirmationRequiredError } from '../admin/confirmation.js';
import { invalidOption } from '../options/checks.js';
import { parseJson } from '../wire/parse-json.js';
import { type Call, type Calls, outboxOf } from './call.js';
import type { Actions } from './protocol.js';
import { show } from './shown.js';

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
  signal: sendSignal,
  'outbox-resend': (call) => outboxOf(call).resend(call.options),
  'outbox-discard': (call) => outboxOf(call).discard(call.options),
};

/** Its question shows the new payload beside any that was sent before. `spared` then counts the earlier send. */
async function sendSignal({ admin, present, stream, options }: Call): Promise<boolean> {
  const { name, id, replace } = options;
  const payload = parsePayload(options.payload);
  try {
    return await admin.signal(stream, { ...options, payload, replace: replace === 'true' });
  } catch (error) {
    if (!(error instanceof ConfirmationRequiredError)) throw error;
    const sent = await admin.sentSignal(stream, { name, id });
    const isRepeat = sent?.isKept && !replace;
    const sentences = [
      error.consequence,
      sent && `The earlier payload is ${present.signal(sent.payload).line}.`,
      `The new payload is ${show(payload).line}.`,
    ];
    const [messages, spared] = isRepeat ? [0, 1] : [error.messages, 0];
    const consequence = sentences.filter(Boolean).join(' ');
    throw new ConfirmationRequiredError(consequence, messages, '', error.confirmation, 0, spared);
  }
}

/** An empty field means `null`. A missing one means that the body was lost on the way. */
function parsePayload(json: unknown): unknown {
  if (typeof json !== 'string') throw invalidOption('The request has no "payload" in its body.');
  try {
    return parseJson(json.trim() || 'null');
  } catch {
    throw invalidOption(
      'The payload must be JSON, such as {"ok": true}. Put text in double quotes.',
    );
  }
}
