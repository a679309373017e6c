import type { Actions } from '../protocol.js';
import { act, CallFailed, messageOf, type Query } from './api.js';
import { type Child, fill, h } from './dom.js';
import { button } from './widgets.js';

export const toast: HTMLElement = h('div', { class: 'toast', role: 'status' });
let fading: number | undefined;
const underWay = new Set<string>();

/** Resolves to whether the user agreed. Cancel has the focus, unless `field` takes it. */
export function ask(
  verb: string,
  question: string,
  kind: 'primary' | 'destroy',
  field?: Child,
): Promise<boolean> {
  const agree = h('button', kind, verb);
  // A dialog can open under the pointer between the two clicks of a double click.
  agree.onclick = ({ detail }) => detail < 2;
  const form = h(
    'form',
    '',
    h('h2', { id: 'verb' }, verb),
    h('p', { id: 'question' }, question),
    field,
    h(
      'footer',
      '',
      button('Cancel', () => dialog.close()),
      agree,
    ),
  );
  const dialog: HTMLDialogElement = h(
    'dialog',
    { 'aria-labelledby': 'verb', 'aria-describedby': 'question' },
    form,
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    dialog.close('yes');
  };
  document.body.append(dialog);
  dialog.showModal();
  const cancel = (): void => dialog.close();
  addEventListener('hashchange', cancel);
  return new Promise((resolve) => {
    dialog.onclose = () => {
      removeEventListener('hashchange', cancel);
      dialog.remove();
      resolve(dialog.returnValue === 'yes');
    };
  });
}

/** Runs an action and reports how it went. Where the server wants a confirmation, it asks. */
export async function perform<Name extends keyof Actions>(
  verb: string,
  name: Name,
  query: Query,
  describe: (answer: Actions[Name]) => string,
): Promise<void> {
  const key = JSON.stringify([name, query]);
  if (underWay.has(key)) return;
  underWay.add(key);
  await attempt(verb, name, query, describe).finally(() => underWay.delete(key));
}

async function attempt<Name extends keyof Actions>(
  verb: string,
  name: Name,
  query: Query,
  describe: (answer: Actions[Name]) => string,
): Promise<void> {
  const work = new AbortController();
  const canStop = name === 'redrive' || name === 'discard';
  say('Working…', canStop && button('Stop', () => work.abort()));
  try {
    say(describe(await act(name, query, work.signal)));
    fading = window.setTimeout(say, 6000);
  } catch (error) {
    if (error instanceof CallFailed && error.consequence) {
      say();
      if (await ask(verb, error.consequence, name === 'redrive' ? 'primary' : 'destroy'))
        await attempt(verb, name, { ...query, confirm: error.confirmation }, describe);
      return;
    }
    say(
      work.signal.aborted ? 'Stopped. Each letter is either done or untouched.' : messageOf(error),
      button('Dismiss', say),
    );
  }
}

function say(...children: Child[]): void {
  clearTimeout(fading);
  fill(toast, ...children);
}
