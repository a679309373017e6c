import type { Command } from '../command.js';
import { withConsent } from '../consent.js';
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
  flags: ['text', 'yes'],
  async run(invocation): Promise<void> {
    const { engine, terminal, words: [stream, name = '', id = '', typed] } = invocation;
    const payload = typed === undefined ? null : await valueOf(invocation, typed);
    await existingStream(engine, stream);
    const isSent = await withConsent(invocation, (confirm) =>
      engine.admin.signal(stream, { name, id, payload, confirm }),
    );
    const title = `signal "${name}" for "${id}"`;
    terminal.result({ stream, name, id, isSent }, () =>
      terminal.line(isSent ? `Sent the ${title}.` : ['yellow', `The ${title} had been sent before, and keeps its first payload.`]),
    );
  },
};
