import type { ConfirmationRequiredError } from '../../admin/confirmation.js';
import { plural } from '../../wire/format.js';
import type { Command } from '../command.js';
import { asRefusal, consent } from '../consent.js';
import { valueLine } from '../format.js';
import { existingStream } from '../lookup.js';
import { valueOf } from '../payload.js';

export const signal: Command = {
  name: 'signal',
  usage: '<stream> <name> <id> [payload]',
  arity: [3, 4],
  summary: 'Send a signal that messages wait for',
  details: [
    '"show" gives the name and the id. It says how many messages would wake, and asks first.',
    'The payload is JSON, or else a string, and null if left out. "-" reads it from stdin.',
  ],
  examples: [`orders packed 8412 '{"parcelId":"P-77"}'`],
  flags: ['text', 'replace', 'yes'],
  async run(invocation): Promise<void> {
    const {
      engine,
      flags: { replace },
      terminal,
      words: [stream, name = '', id = '', typed],
    } = invocation;
    const payload = typed === undefined ? null : await valueOf(invocation, typed);
    await existingStream(engine, stream);
    const query = { name, id, payload, replace };
    // A signal always asks, and its count is the only sign of a mistyped name or id.
    const question = (await engine.admin
      .signal(stream, query)
      .catch(asRefusal)) as ConfirmationRequiredError;
    const sent = await engine.admin.sentSignal(stream, { name, id });
    const earlier = sent ? ` The earlier payload is ${valueLine(sent.payload)}.` : '';
    const consequence = `${question.consequence}${earlier} The new payload is ${valueLine(payload)}.`;
    await consent(invocation, { consequence, messages: question.messages });
    const { messages: waiting, confirmation: confirm } = question;
    const isSent = await engine.admin.signal(stream, { ...query, confirm });

    const title = `signal "${name}" for "${id}"`;
    terminal.result({ stream, name, id, isSent, waiting }, () =>
      terminal.line(
        isSent
          ? `Sent the ${title}. ${plural(waiting, 'message')} waited for it.`
          : [
              'yellow',
              `The ${title} had been sent before, and keeps its first payload, ${valueLine(sent?.payload)}. --replace changes it.`,
            ],
      ),
    );
  },
};
