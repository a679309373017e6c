import { plural } from '../../../wire/format.js';
import type { Query } from '../api.js';
import type { Answers, Field } from './dialog.js';
import type { Group } from './groups.js';
import { perform } from './perform.js';

/** Which of a group's waiting messages a repair is for. */
export type Waiting = Group &
  ({ readonly id: string } | { readonly key: string } | { readonly all: 'true' });

type One = { readonly stream: string; readonly id: string };

const SIGNAL_FIELDS: readonly Field[] = [
  { name: 'name', label: 'Name, as in defineSignal', example: 'approved' },
  { name: 'id', label: 'For which id', example: '8412' },
  { name: 'payload', label: 'Payload as JSON, if any', example: '{"by": "ada"}', isOptional: true },
];

export function retryNow(query: Waiting & { readonly state?: 'suspended' }): Promise<boolean> {
  return perform({
    name: 'retry',
    query,
    verb: 'Retry now',
    report: (done) =>
      done > 0
        ? `${plural(done, 'message')} will run now.`
        : `No such message ${query.state ? 'is suspended' : 'waits for a retry'}.`,
  });
}

export function skip(query: Waiting): Promise<boolean> {
  return perform({ name: 'skip', query, verb: 'Skip', destroys: true, report: describeSkip });
}

export function skipSomeKey(query: Group): Promise<boolean> {
  return perform({
    name: 'skip',
    query,
    verb: 'Skip',
    destroys: true,
    first: {
      text: `"${query.group}" will drop the messages that wait with this key. You will be told how many first.`,
      fields: [{ name: 'key', label: 'Key' }],
      read: ({ key = '' }) => ({ key: key.trim() }),
    },
    report: describeSkip,
  });
}

export function cancelJob(query: One): Promise<boolean> {
  return perform({
    name: 'cancel-job',
    query,
    verb: 'Cancel the job',
    destroys: true,
    needsMessages: true,
    report: (isDone) =>
      isDone
        ? 'Cancelled the job.'
        : 'The job had already ended, or passed its point of no return.',
  });
}

export function cancelSchedule(query: One): Promise<boolean> {
  return perform({
    name: 'cancel-schedule',
    query,
    verb: 'Call it off',
    destroys: true,
    report: (isDone) => (isDone ? 'Called it off.' : 'It had already been sent or called off.'),
  });
}

export function runRepeat(query: One): Promise<boolean> {
  const report = (id: string): string => `Added the message ${id}.`;
  return perform({ name: 'run-repeat', query, verb: 'Run now', report });
}

export function sendSignal(stream: string, known?: Answers): Promise<boolean> {
  return askForSignal({ stream }, 'Send the signal', known);
}

/** A message keeps only its wait's name, which is usually the signal's too. */
export function replaceSignal(stream: string, name: string): Promise<boolean> {
  return askForSignal({ stream, replace: 'true' }, 'Replace the payload', { name });
}

function askForSignal(query: Query, verb: string, known: Answers | undefined): Promise<boolean> {
  return perform({
    name: 'signal',
    query,
    verb,
    first: {
      text: 'You will be told first how many messages it would wake.',
      fields: SIGNAL_FIELDS,
      answers: known,
      // An id that a message waits for goes as it is, and a typed one without stray spaces.
      read: ({ id = '', ...rest }) => ({ ...rest, id: id === known?.id ? id : id.trim() }),
    },
    report: (isNew) =>
      isNew ? 'Sent the signal.' : 'That signal had been sent before, so this one changed nothing.',
  });
}

function describeSkip(done: number): string {
  return done > 0 ? `Skipped ${plural(done, 'message')}.` : 'No such message is waiting.';
}
