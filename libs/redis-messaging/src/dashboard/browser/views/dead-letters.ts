import type { Cause, Letter, Page } from '../../protocol.js';
import { ask, perform } from '../actions.js';
import { isReadOnly, type Query, read } from '../api.js';
import { h } from '../dom.js';
import { count, plural, time } from '../format.js';
import type { Monitor } from '../monitor.js';
import { route } from '../route.js';
import {
  badge,
  button,
  card,
  code,
  empty,
  errorLine,
  link,
  loaded,
  message,
  pager,
  stack,
  stat,
  type View,
} from '../widgets.js';

/** Makes the Redrive and Discard buttons for whichever letters `select` names when one is pressed. */
type Repairs = (suffix: string, select: () => Query) => HTMLButtonElement[];

export function deadLettersView(stream: string, monitor: Monitor): View {
  const { group, cause, after } = route();
  const element = loaded(async (reload) => {
    const [causes, letters] = await Promise.all([
      read('causes', { stream }),
      read('letters', { stream, group, cause, after }),
    ]);
    const refresh = button('Refresh', reload);
    if (causes.length === 0) {
      const advice = 'A message that a group gives up on appears here, with its error.';
      return [
        card(
          [h('h2', '', 'Dead letters'), h('div', 'end', refresh)],
          empty('No dead letters', advice),
        ),
      ];
    }
    const repairs = repairsOf(stream, () => Promise.all([reload(), monitor.poll()]));
    return [
      card(
        [
          h('h2', '', 'Most common errors'),
          h('div', 'controls end', refresh, ...repairs(' everything', () => ({}))),
        ],
        ...causes.map((each) => causeRow(each, repairs)),
      ),
      letterList(letters, repairs),
    ];
  });
  return { element };
}

function repairsOf(stream: string, refresh: () => Promise<unknown>): Repairs {
  const redrive = async (letters: Query): Promise<void> => {
    // Without ids, the server counts the letters and asks.
    await perform(
      'Redrive',
      'redrive',
      { stream, ...letters, confirm: letters.ids ? undefined : 'false' },
      (done) => `Redrove ${plural(done, 'dead letter')}.`,
    );
    await refresh();
  };
  const discard = async (letters: Query): Promise<void> => {
    // Without ids, the server counts the letters and asks.
    const named = letters.ids?.split(',').length;
    if (
      named &&
      !(await ask(
        'Discard',
        `This would delete ${plural(named, 'dead letter')} for good.`,
        'destroy',
      ))
    )
      return;
    await perform(
      'Discard',
      'discard',
      { stream, ...letters },
      (done) => `Discarded ${plural(done, 'dead letter')}.`,
    );
    await refresh();
  };
  return (suffix, select) =>
    isReadOnly
      ? []
      : [
          button(`Redrive${suffix}`, () => redrive(select())),
          button(`Discard${suffix}`, () => discard(select()), 'danger'),
        ];
}

function causeRow(
  { id, group, label, reason, lastFailedAt, count: letters }: Cause,
  repairs: Repairs,
): HTMLElement {
  const here = route();
  const isChosen = here.cause === id && here.group === group;
  return h(
    'div',
    'cause',
    badge(count(letters), 'bad'),
    h(
      'div',
      'what',
      link({ ...here, group, cause: id, after: undefined }, isChosen, label),
      h('span', 'muted', `${group} · ${reason} · last on ${time(lastFailedAt)}`),
    ),
    h('div', 'controls', ...repairs(' all', () => ({ group, cause: id }))),
  );
}

function letterList(page: Page<Letter>, repairs: Repairs): HTMLElement {
  const { stream, tab, from, group, cause } = route();
  const all = h('input', { type: 'checkbox', 'aria-label': 'Select all on this page' });
  const boxes = page.items.map(({ id }) =>
    h('input', { type: 'checkbox', value: id, 'aria-label': `Select ${id}` }),
  );
  const chosen = (): string[] => boxes.flatMap(({ checked, value }) => (checked ? [value] : []));
  const buttons = repairs(' selected', () => ({ ids: chosen().join(',') }));
  const sync = (): void => {
    const { length } = chosen();
    for (const each of buttons) each.disabled = length === 0;
    all.checked = length > 0 && length === boxes.length;
    all.indeterminate = length > 0 && !all.checked;
  };
  all.onchange = () => {
    for (const box of boxes) box.checked = all.checked;
  };
  const list = card(
    [
      !isReadOnly && all,
      h(
        'h2',
        '',
        cause ? 'Letters with this error' : group ? `Letters of ${group}` : 'All letters',
      ),
      group && link({ stream, tab, from }, false, 'Show all'),
      h('div', 'controls end', ...buttons),
    ],
    ...page.items.map((letter, at) =>
      h('div', 'selectable', !isReadOnly && boxes[at], letterRow(letter, repairs)),
    ),
    boxes.length === 0 && empty('None left here', 'Other errors or pages still have letters.'),
    pager(page),
  );
  list.onchange = sync;
  sync();
  return list;
}

function letterRow(letter: Letter, repairs: Repairs): HTMLElement {
  const { id, payload, error } = letter;
  const summary = [
    h('span', 'when', time(letter.failedAt)),
    h('code', 'clip', payload.line),
    h('span', 'clip muted', errorLine(error)),
  ];
  return message(summary, () => [
    h(
      'dl',
      'facts',
      stat('Message', letter.messageId),
      stat('Letter', id),
      stat('Group', letter.group),
      stat('Reason', letter.reason),
      stat('Attempts', count(letter.attempts)),
      letter.key !== undefined && stat('Key', letter.key),
      letter.undone.length > 0 && stat('Undone', letter.undone.join(', ')),
      letter.notUndone.length > 0 && stat('Not undone', letter.notUndone.join(', ')),
    ),
    code('Payload', payload),
    letter.headers.text !== '{}' && code('Headers', letter.headers),
    letter.steps.text !== '{}' && code('Steps', letter.steps),
    stack(error),
    h('div', 'controls', ...repairs('', () => ({ ids: id }))),
  ]);
}
