// One order on the board, with its history and what can be done with it.
import { dollars, element, onClick, plural, request } from './page.js';

/** For each kind of change: its class, and its words. */
const LINES = {
  reserved: () => ['', 'reserved'],
  charged: ({ worker }) => ['', `charged by ${worker}`],
  'already charged': ({ worker }) => ['undone', `${worker}: already charged`],
  declined: ({ worker }) => ['failed', `declined on ${worker}`],
  packed: () => ['', 'packed'],
  shipped: () => ['', 'shipped'],
  review: () => ['', 'asked for a review'],
  cancelled: () => ['failed', 'cancelled'],
  unanswered: () => ['failed', 'the warehouse never answered'],
  refunded: () => ['undone', 'refunded'],
  released: () => ['undone', 'stock released'],
  failed: () => ['failed', 'stopped as a dead letter'],
};

export function orderCard(order) {
  const { id, item, amount, history } = order;
  const count = (what) => history.filter((change) => change.what === what).length;
  const refunds = count('refunded') > 0 ? ` · ${plural(count('refunded'), 'refund')}` : '';
  const steps = history.map((change) => {
    const [tone, words] = LINES[change.what](change);
    return element('p', `step ${tone}`, words);
  });
  const card = element(
    'li',
    'card',
    element('h4', '', element('span', '', item), element('span', '', dollars(amount))),
    element('p', 'number', `No. ${id}`),
    element('p', 'note', plural(count('charged'), 'charge') + refunds),
    ...steps,
    element('div', 'actions', ...actionsOf(order)),
  );
  return Object.assign(card, { id: `order-${id}` });
}

function actionsOf({ id, stage, history, reference }) {
  const action = (label, className, path) => {
    const button = element('button', className, label);
    Object.assign(button, { id: path, ariaLabel: `${label}, order ${id}` });
    return onClick(button, () => request('POST', path));
  };
  const has = (what) => history.some((change) => change.what === what);
  const pack = action('Pack it', '', `/warehouse/${id}/packed`);
  const redrive = (label) => action(label, '', `/demo/orders/${id}/redrive`);
  // Another program's order is no job, and a packed one is about to ship or has begun to.
  const cancel =
    reference || has('packed') ? [] : [action('Cancel', 'quiet', `/orders/${id}/cancel`)];

  if (stage === 'charging') return cancel;
  if (stage === 'warehouse') return [pack, ...cancel];
  const hasFailed = history.findLast(({ what }) => what !== 'packed').what === 'failed';
  if (stage === 'shipped' || !hasFailed) return [];
  if (has('cancelled') || has('unanswered')) return [redrive('Finish cancelling')];
  return has('refunded') ? [redrive('Charge again')] : [redrive('Fix and redrive'), ...cancel];
}
