import type { GroupDetails } from '../../admin/stream-stats.js';
import type { Failure } from '../../wire/failure.js';
import type { Page, Shown } from '../protocol.js';
import { messageOf, type Query } from './api.js';
import { type Child, fill, h } from './dom.js';
import { linkTo, route } from './route.js';

export type Tone = '' | 'good' | 'warn' | 'bad';

/** `update` is called after each poll, and `leave` when the user goes elsewhere. */
export interface View {
  readonly element: HTMLElement;
  update?(): void;
  leave?(): void;
}

export function button(
  label: string,
  onClick: () => unknown,
  kind: string = '',
): HTMLButtonElement {
  const element = h('button', { type: 'button', class: kind }, label);
  // The second click of a double click would repeat the action, or hit what has taken its place.
  element.onclick = ({ detail }) => {
    if (detail < 2) void onClick();
  };
  return element;
}

export function link(place: Query, isCurrent: boolean, ...children: Child[]): HTMLElement {
  return h('a', { href: linkTo(place), 'aria-current': isCurrent && 'page' }, ...children);
}

export function badge(label: string, tone: Tone = ''): HTMLElement {
  return h('span', `badge ${tone}`, label);
}

export function groupState({ isPaused, consumers, lag, pending }: GroupDetails): HTMLElement {
  if (isPaused) return badge('Paused', 'warn');
  if (consumers === 0) return badge('No consumer', lag + pending > 0 ? 'bad' : '');
  return badge('Running', 'good');
}

export function stat(label: string, value: string, tone: Tone = ''): HTMLElement {
  return h('div', tone, h('dt', '', label), h('dd', '', value));
}

export function title(text: string, ...beside: Child[]): HTMLElement {
  return h('header', 'title', h('h1', '', text), ...beside);
}

export function card(head: Child[], ...body: Child[]): HTMLElement {
  return h('section', 'card', h('header', '', ...head), ...body);
}

export function empty(heading: string, advice: string): HTMLElement {
  return h('div', 'empty', h('b', '', heading), h('p', '', advice));
}

/** Each cell carries its heading, which a narrow screen shows beside it. */
export function table(kind: string, headings: string[], rows: Child[][]): HTMLElement {
  const heading = (text: string): Node => h('th', { scope: 'col' }, text);
  const cell = (child: Child, at: number): Node => h('td', { 'data-label': headings[at] }, child);
  return h(
    'table',
    kind,
    h('thead', '', h('tr', '', ...headings.map(heading))),
    h('tbody', '', ...rows.map((row) => h('tr', '', ...row.map(cell)))),
  );
}

/** Links to the first and the next page. `cursor` is the key of the route that holds the position. */
export function pager(
  { next }: Page<unknown>,
  cursor: string = 'after',
  pinned: Query = {},
): Child {
  const here = { ...route(), ...pinned };
  if (!next && !here[cursor]) return undefined;
  return h(
    'nav',
    { class: 'pager', 'aria-label': 'Pages' },
    here[cursor] && link({ ...here, [cursor]: undefined }, false, '← First page'),
    next && link({ ...here, [cursor]: next }, false, 'Next page →'),
  );
}

/** A row that opens. Its inside is built on the first opening, since most are never opened. */
export function message(summary: Child[], inside: () => Child[]): HTMLElement {
  const body = h('div', 'inside');
  const details = h('details', 'message', h('summary', '', ...summary), body);
  details.addEventListener('toggle', () => fill(body, ...inside()), { once: true });
  return details;
}

export function code(label: string, { text, isCut }: Omit<Shown, 'line'>): HTMLElement {
  const heading = h('h3', '', label, isCut && badge('Shortened', 'warn'));
  return h('div', '', heading, h('pre', { tabindex: 0 }, text));
}

export function errorLine({ name, message: text, cause }: Failure): string {
  return `${name}: ${text}${cause ? ` (${cause})` : ''}`;
}

export function stack(error: Failure): HTMLElement {
  const { stack: trace = '', message: text } = error;
  const whole =
    trace && trace.includes(text) && !error.cause ? trace : `${errorLine(error)}\n${trace}`;
  return code('Error', { text: whole.trimEnd(), isCut: false });
}

/** Content that is read once and on request, so that it holds still while somebody works on it. */
export function loaded(load: (reload: () => Promise<void>) => Promise<Child[]>): HTMLElement {
  const element = h('div', { class: 'stack', tabindex: -1 }, h('p', 'empty', 'Loading…'));
  const reload = async (): Promise<void> => {
    const children = await load(reload).catch((error) => [
      card(
        [h('h2', '', 'Not loaded'), button('Try again', reload)],
        empty('This could not be loaded', messageOf(error)),
      ),
    ]);
    const hadFocus = element.contains(document.activeElement);
    fill(element, ...children);
    if (hadFocus) element.focus({ preventScroll: true });
  };
  void reload();
  return element;
}
