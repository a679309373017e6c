import { ConfirmationRequiredError } from '../../admin/confirmation.js';
import type { Command, Invocation } from '../command.js';
import { asRefusal, consent } from '../consent.js';
import { counted } from '../format.js';
import { chosenGroup } from '../lookup.js';
import { END, parsePlace } from '../times.js';

const GROUP_HELP = '--group may be left out for a queue, or a stream with one group.';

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
  summary: 'Let a paused group go on',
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
    const place = parsePlace(time.join(' '), 'The time');
    const to = place === END ? 'new' : place;
    const group = await chosenGroup(invocation);
    let outcome = await admin.seek(stream, { group, to, confirm: flags.yes }).catch(asRefusal);
    // The admin asks again where the group has gone on while the prompt waited.
    while (outcome instanceof ConfirmationRequiredError) {
      await consent(invocation, outcome);
      const confirm = outcome.confirmation;
      outcome = await admin.seek(stream, { group, to, confirm }).catch(asRefusal);
    }
    const { replayed, skipped } = outcome;
    const effect = [
      skipped > 0 && `It skipped ${counted(skipped, 'message')}`,
      (replayed > 0 || skipped === 0) && `It will run ${counted(replayed, 'message')} again`,
    ]
      .filter(Boolean)
      .join('. ');
    terminal.result({ stream, group, replayed, skipped }, () =>
      terminal.line(`Moved the group "${group}" of "${stream}". ${effect}.`),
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
