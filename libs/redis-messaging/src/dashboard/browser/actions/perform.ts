import type { Actions, Refusal } from '../../protocol.js';
import { act, CallFailed, messageOf, type Query } from '../api.js';
import { followRepair, refresh } from '../use-read.js';
import { type Answers, ask, type Question } from './dialog.js';
import { clearToast, sayDone, sayProblem, sayWorking } from './toast.js';

export interface Action<Name extends keyof Actions> {
  readonly name: Name;
  readonly query: Query;
  /** What the user agrees to. */
  readonly verb: string;
  readonly destroys?: boolean;
  /** Asked before the first call. `read` throws where the answers are no good. */
  readonly first?: Pick<Question, 'text' | 'fields' | 'answers'> & {
    readonly read?: (answers: Answers) => Query;
  };
  /** Said in place of the server's question, where it counts no message. */
  readonly ifNone?: string;
  /** A question that counts no message only says why there is nothing to do. */
  readonly needsMessages?: boolean;
  readonly report: (answer: Actions[Name]) => string;
}

const STOPPABLE: ReadonlySet<keyof Actions> = new Set(['redrive', 'discard', 'retry', 'skip']);
const UNDO = 'Undo…';
const NO_UNDO = 'No undo…';
const UNLOCK = 'Unlock…';
const REPLACE = 'Replace…';
/** What each choice adds to the call. */
const CHOICES: Record<string, Query> = {
  [UNDO]: { undo: 'true' },
  [NO_UNDO]: { undo: 'false' },
  [UNLOCK]: { unlock: 'true' },
  [REPLACE]: { replace: 'true' },
};
const underWay = new Set<string>();

/**
 * Runs an action, asks whatever the server wants confirmed, and says how it went.
 * Resolves to whether it was done.
 */
export async function perform<Name extends keyof Actions>(action: Action<Name>): Promise<boolean> {
  const key = JSON.stringify([action.name, action.query]);
  if (underWay.has(key)) return false;
  underWay.add(key);
  const place = location.hash;
  const isDone = await converse(action, place);
  // Until the screen shows the outcome, its buttons would only repeat the action.
  if (isDone) void followRepair(place).then(() => underWay.delete(key));
  else underWay.delete(key);
  return isDone;
}

async function converse<Name extends keyof Actions>(
  action: Action<Name>,
  place: string,
): Promise<boolean> {
  const { first, verb, destroys } = action;
  let answers = first?.answers;
  let problem: string | undefined;
  for (;;) {
    if (first) {
      answers = await ask({ ...first, verb, destroys, answers, problem }, place);
      if (!answers) return false;
    }
    try {
      return await attempt(action, { ...action.query, ...first?.read?.(answers ?? {}) }, place);
    } catch (error) {
      problem = messageOf(error);
      // A form opens again with what was typed. Any other problem is only told.
      if (first?.fields && location.hash === place) clearToast();
      else break;
    }
  }
  sayProblem(problem);
  // It may have been done in part.
  void refresh();
  return false;
}

async function attempt<Name extends keyof Actions>(
  action: Action<Name>,
  query: Query,
  place: string,
): Promise<boolean> {
  const { name, report } = action;
  const work = new AbortController();
  sayWorking(STOPPABLE.has(name) ? () => work.abort() : undefined);
  try {
    sayDone(report(await act(name, query, work.signal)));
    return true;
  } catch (error) {
    if (work.signal.aborted) throw new Error('Stopped. Each message is either done or untouched.');
    if (!(error instanceof CallFailed)) throw error;
    const next = await answer(action, query, error, place);
    return next !== undefined && attempt(action, { ...query, ...next }, place);
  }
}

/** Puts the server's question to the user. Resolves to what to add to the next call, unless they cancel. */
async function answer<Name extends keyof Actions>(
  { name, verb, destroys, ifNone, needsMessages }: Action<Name>,
  query: Query,
  error: CallFailed,
  place: string,
): Promise<Query | undefined> {
  const { message, consequence, confirmation, messages, spared = 0 } = error.refusal;
  const others = alternativesOf(name, query, error.refusal);
  if (!consequence && others.length === 0) throw inDoubt(error);
  if (messages === 0 && others.length === 0 && (ifNone ?? needsMessages))
    throw new Error(spared > 0 ? consequence : (ifNone ?? consequence));

  clearToast();
  const choices = others.length > 0 && !messages ? others : [...others, verb];
  const answers = await ask({ verb, destroys, choices, text: consequence ?? message }, place);
  // A choice is counted anew, so that its own question says what it costs.
  if (answers?.choice) return { ...CHOICES[answers.choice], confirm: 'false' };
  return answers && { confirm: confirmation };
}

/** The other ways to do what the server has asked about or refused. */
function alternativesOf(
  name: keyof Actions,
  query: Query,
  { code, unsettled = 0, spared = 0 }: Refusal,
): string[] {
  if (name === 'redrive' && (code === 'LETTER_LOCKED' || spared > 0)) return [UNLOCK];
  if (name === 'signal' && spared > 0) return [REPLACE];
  if (name === 'discard' && code === 'STEPS_TO_UNDO') return [NO_UNDO, UNDO];
  return name === 'skip' && query.undo === undefined && unsettled + spared > 0 ? [NO_UNDO] : [];
}

/** An answer that never came says nothing of whether the action ran. */
function inDoubt(error: CallFailed): Error {
  if (error.status !== undefined && error.status < 500) return error;
  return new Error(`${messageOf(error)} Check whether it was done before you try again.`);
}
