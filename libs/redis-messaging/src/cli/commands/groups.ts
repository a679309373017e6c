import { deadLettersLeft } from '../../admin/summaries.js';
import { plural } from '../../wire/format.js';
import type { Command, Invocation } from '../command.js';
import { withConsent } from '../consent.js';
import { chosenGroup, existingStream, GROUP_HELP } from '../lookup.js';
import { END, parsePosition } from '../times.js';

export const pause: Command = {
  name: 'pause',
  usage: '<stream>',
  arity: [1, 1],
  summary: 'Pause a group in every process',
  details: ['Running messages finish, and new ones wait in Redis.', GROUP_HELP],
  examples: ['orders --group fulfillment'],
  flags: ['group'],
  run: (invocation) => setPaused(invocation, true),
};

export const resume: Command = {
  ...pause,
  name: 'resume',
  summary: 'Let a paused or tripped group go on',
  details: [GROUP_HELP],
  run: (invocation) => setPaused(invocation, false),
};

export const seek: Command = {
  name: 'seek',
  usage: '<stream> <time>',
  arity: [2, Infinity],
  summary: 'Move a group, to replay or to skip messages',
  details: [
    'The time is "2h ago", "2026-01-02T15:04Z", an entry id, "beginning" or "now".',
    'Moving back runs messages again, and forward skips them. It says how many, and asks first.',
    GROUP_HELP,
  ],
  examples: ['orders "2h ago" --group analytics', 'orders now --group analytics --yes'],
  flags: ['group', 'yes'],
  async run(invocation): Promise<void> {
    const {
      engine: { admin },
      flags,
      terminal,
      words: [stream, ...time],
    } = invocation;
    const place = parsePosition(time.join(' '), 'The time');
    const to = place === END ? 'new' : place;
    const group = await chosenGroup(invocation);
    // With --yes there is no count to hold to, and a busy group would be asked about for ever.
    const { replayed, skipped, deadLetters } = await withConsent(invocation, (confirm) =>
      admin.seek(stream, { group, to, confirm: flags.yes ?? confirm }),
    );
    if (deadLetters) terminal.note(deadLettersLeft(deadLetters));
    const effect = [
      skipped > 0 && `It skipped ${plural(skipped, 'message')}`,
      (replayed > 0 || skipped === 0) && `It will run ${plural(replayed, 'message')} again`,
    ]
      .filter(Boolean)
      .join('. ');
    terminal.result({ stream, group, replayed, skipped, deadLetters }, () =>
      terminal.line(`Moved the group "${group}" of "${stream}". ${effect}.`),
    );
  },
};

export const removeGroup: Command = {
  name: 'remove-group',
  usage: '<stream> <group>',
  arity: [2, 2],
  summary: 'Remove a retired group',
  details: [
    'It refuses while the group has a live consumer, and asks before it drops unfinished messages.',
    'Remove the handler from the code first, or the next boot makes the group again.',
  ],
  examples: ['orders old-analytics'],
  flags: ['yes'],
  async run(invocation): Promise<void> {
    const {
      engine,
      terminal,
      words: [stream, group = ''],
    } = invocation;
    await existingStream(engine, stream);
    const dropped = await withConsent(invocation, (confirm) =>
      engine.admin.removeGroup(stream, { group, confirm }),
    );
    terminal.result({ stream, group, dropped }, () =>
      terminal.line(
        `Removed the group "${group}" of "${stream}", with ${plural(dropped, 'unfinished message')}.`,
      ),
    );
  },
};

async function setPaused(invocation: Invocation, isPaused: boolean): Promise<void> {
  const {
    engine,
    terminal,
    words: [stream],
  } = invocation;
  const group = await chosenGroup(invocation);
  await engine.admin[isPaused ? 'pause' : 'resume'](stream, { group });
  terminal.result({ stream, group, isPaused }, () =>
    terminal.line(`${isPaused ? 'Paused' : 'Resumed'} the group "${group}" of "${stream}".`),
  );
}
