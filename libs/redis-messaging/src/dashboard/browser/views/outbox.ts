import type { Page, SetAside } from '../../protocol.js';
import { ask, perform } from '../actions.js';
import { isReadOnly, read } from '../api.js';
import { h, patch } from '../dom.js';
import { plural, time } from '../format.js';
import type { OutboxMonitor } from '../outbox-monitor.js';
import { route } from '../route.js';
import {
  button,
  card,
  code,
  empty,
  loaded,
  message,
  pager,
  stat,
  title,
  type View,
} from '../widgets.js';
import { outboxFigures, outboxTrouble } from './outbox-figures.js';

type Refresh = () => Promise<unknown>;

/** The list as it was last read. */
interface Listing {
  /** How many rows were set aside then, on all pages. It is unknown after a failed read. */
  readonly total?: number;
  readonly isEmpty: boolean;
  readonly reload: Refresh;
}

export function outboxView(outbox: OutboxMonitor): View {
  const { after } = route();
  const head = h('div', 'stack');
  const changed = h('span', { class: 'muted', role: 'status' });
  let listing: Listing | undefined;
  const list = loaded(async (reload) => {
    listing = undefined;
    patch(changed);
    try {
      const page = await read('set-aside', { after });
      const total = after || page.next ? (await read('outbox', {})).setAside : page.items.length;
      listing = { total, isEmpty: page.items.length === 0, reload };
      return [rowList(page, changed, outbox, () => Promise.all([reload(), outbox.poll()]))];
    } catch (error) {
      listing = { isEmpty: true, reload };
      throw error;
    }
  });
  const update = (): void => {
    patch(head, title('Outbox'), outboxFigures(outbox, 'tiles'), outboxTrouble(outbox, 'card'));
    const { stats, trouble } = outbox;
    if (!listing || !stats || trouble) return;
    const isOutdated = listing.total !== stats.setAside;
    // Rows hold still while somebody works on them, but a list with none has nothing to disturb.
    if (isOutdated && listing.isEmpty) void listing.reload();
    else patch(changed, isOutdated && 'The rows have changed. Refresh to see them.');
  };
  return { element: h('div', 'stack', head, list), update };
}

function rowList(
  page: Page<SetAside>,
  changed: HTMLElement,
  outbox: OutboxMonitor,
  refresh: Refresh,
): HTMLElement {
  const isEmpty = page.items.length === 0;
  return card(
    [
      h('h2', '', 'Rows set aside'),
      changed,
      h(
        'div',
        'controls end',
        button('Refresh', refresh),
        !isReadOnly && !isEmpty && button('Send all again', () => resendAll(outbox, refresh)),
      ),
    ],
    ...page.items.map((row) => setAsideRow(row, refresh)),
    isEmpty &&
      (route().after
        ? empty('None left here', 'Earlier pages may still have rows.')
        : empty('No rows are set aside', 'A row that Redis refuses appears here, with its error.')),
    pager(page),
  );
}

function setAsideRow(row: SetAside, refresh: Refresh): HTMLElement {
  const { id, stream, key, error, payload } = row;
  const summary = [
    h('span', 'when', time(row.addedAt)),
    h('span', 'clip', stream, key !== undefined && h('span', 'muted', ` · ${key}`)),
    h('code', 'clip', payload.line),
    h('span', 'clip muted', error),
  ];
  return message(summary, () => [
    h('dl', 'facts', stat('Row', id), stat('Stream', stream), key && stat('Key', key)),
    code('Payload', payload),
    code('Error', { text: error, isCut: false }),
    !isReadOnly &&
      h(
        'div',
        'controls',
        button('Send again', () => resend(id, refresh)),
        button('Discard', () => discard(id, refresh), 'danger'),
      ),
  ]);
}

async function resend(id: string | undefined, refresh: Refresh): Promise<void> {
  await perform(
    'Send again',
    'outbox-resend',
    { ids: id },
    (done) => `Put ${plural(done, 'row')} back in the backlog.`,
  );
  await refresh();
}

async function resendAll({ stats }: OutboxMonitor, refresh: Refresh): Promise<void> {
  const size = stats ? ` (${plural(stats.setAside, 'row')} at the last count)` : '';
  const question = `This would send every row that is set aside${size}, and the rows held behind them.`;
  if (await ask('Send all again', question, 'primary')) await resend(undefined, refresh);
}

async function discard(id: string, refresh: Refresh): Promise<void> {
  const question = `This would delete row ${id} for good. Any rows held behind it would be sent without it.`;
  if (!(await ask('Discard', question, 'destroy'))) return;
  await perform(
    'Discard',
    'outbox-discard',
    { ids: id },
    (done) => `Discarded ${plural(done, 'row')}.`,
  );
  await refresh();
}
