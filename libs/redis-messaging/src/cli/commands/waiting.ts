import { ConfirmationRequiredError } from '../../admin/confirmation.js';
import type { WaitingQuery } from '../../admin/queries.js';
import { invalidOption } from '../../options/checks.js';
import { anyId } from '../../options/own-id.js';
import { plural } from '../../wire/format.js';
import type { Command, Invocation } from '../command.js';
import { failIfNone, withConsent } from '../consent.js';
import { EXIT, notFound } from '../exit.js';
import { undoOf } from '../flags.js';
import { chosenGroup, GROUP_HELP } from '../lookup.js';
import { outcomeOf } from '../outcome.js';

const SHARED = {
  usage: '<stream> [id]',
  arity: [1, 2],
  flags: ['group', 'id', 'key', 'all', 'yes'],
} as const;
const DETAILS = ['Give an id, --key or --all. It says how many, and asks first.', GROUP_HELP];

const WORDS = {
  retryNow: {
    done: 'Retrying',
    none: 'No message waits for a retry',
    only: 'waits for a retry can be retried now',
  },
  wake: {
    done: 'Waking',
    none: 'No message is suspended',
    only: 'is suspended can be woken',
  },
  skip: {
    done: 'Skipped',
    none: 'No message waits',
    only: 'waits, and is not being undone, can be skipped',
  },
} as const;

export const retry: Command = {
  ...SHARED,
  name: 'retry',
  summary: 'Run waiting retries now',
  details: [
    'With --suspended it runs the handlers of suspended messages, as after a deploy that removed their wait.',
    'For a dead letter, use "dlq redrive".',
    ...DETAILS,
  ],
  flags: [...SHARED.flags, 'suspended'],
  examples: ['orders 1767225600000-0', 'orders --group fulfillment --all'],
  run: (invocation) => repair(invocation, 'retryNow'),
};

export const skip: Command = {
  ...SHARED,
  name: 'skip',
  summary: 'Drop messages that wait, for good',
  details: [
    'It drops unread, retrying and suspended messages, undoes their steps, and leaves no dead letter.',
    'It spares a message that is past its point of no return. --no-undo drops any as it is.',
    "Running messages go on, and the jobs in a queue's list stay.",
    ...DETAILS,
  ],
  flags: [...SHARED.flags, 'undo', 'no-undo'],
  examples: ['orders 1767225600000-0', 'mails --group mailer --key newsletter-12'],
  run: (invocation) => repair(invocation, 'skip'),
};

async function repair(invocation: Invocation, method: 'retryNow' | 'skip'): Promise<number> {
  const {
    engine,
    flags,
    terminal,
    words: [stream],
  } = invocation;
  const target = targetOf(invocation);
  const choice =
    method === 'skip'
      ? { undo: undoOf(flags) }
      : flags.suspended && ({ state: 'suspended' } as const);
  const group = await chosenGroup(invocation);
  let signal: AbortSignal | undefined;
  let spared = 0;
  const count = await withConsent(invocation, (confirm) => {
    // Until the answer, Ctrl-C ends the program, also at the prompt.
    if (confirm) signal = terminal.interruption();
    return engine.admin[method](stream, { ...target, ...choice, group, confirm, signal }).catch(
      (error) => {
        if (error instanceof ConfirmationRequiredError) ({ spared } = error);
        return failIfNone(error);
      },
    );
  });
  if (signal?.aborted) {
    terminal.result({ stream, group, count, interrupted: true }, () =>
      terminal.line(`Interrupted after ${count} message(s). Run the command again for the rest.`),
    );
    return EXIT.interrupted;
  }

  const { done, none, only } = WORDS[flags.suspended ? 'wake' : method];
  if (count === 0 && target.id !== undefined)
    throw notFound(
      `${await whereIs(invocation, target.id, group)} Only a message that ${only}. Nothing was changed.`,
    );
  const under = target.key === undefined ? '' : ` under the key "${target.key}"`;
  const place = `${under} in the group "${group}" of "${stream}"`;
  terminal.result({ stream, group, count, interrupted: false }, () =>
    terminal.line(`${count > 0 ? `${done} ${plural(count, 'message')}` : none}${place}.`),
  );
  if (spared > 0)
    terminal.note(
      `That leaves ${plural(spared, 'message')} past the point of no return, which only --no-undo drops.`,
    );
  return EXIT.done;
}

function targetOf({
  flags,
  words: [, typed],
}: Invocation): Pick<WaitingQuery, 'key' | 'all'> & { id?: string } {
  const { key, all } = flags;
  if ([typed, flags.id, key, all].filter((given) => given !== undefined).length !== 1)
    throw invalidOption("Give exactly one of a message's id, --key and --all.");
  const id = typed ?? flags.id;
  return id === undefined ? { key, all } : { id: anyId(id, "The message's id") };
}

async function whereIs(
  { engine, words: [stream] }: Invocation,
  id: string,
  group: string,
): Promise<string> {
  const outcome = (await engine.admin.message(stream, id))?.groups.find(
    (each) => each.group === group,
  );
  return outcome
    ? `The state of ${id} in the group "${group}" is: ${outcomeOf(outcome)[1]}.`
    : `"${stream}" has no message ${id}.`;
}
