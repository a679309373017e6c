// The order board and the controls that break things. Its server side is src/demo.
import { sellWith } from './checkout.js';
import { orderCard } from './order-card.js';
import {
  byId,
  dollars,
  element,
  onClick,
  plural,
  request,
  setText,
  showList,
  sleep,
  toast,
} from './page.js';
import { redraw } from './redraw.js';

const WORKERS = ['worker-1', 'worker-2'];
const PAGE = 25;

/** Orders whose worker is to die as soon as it has charged the card. */
const doomed = new Set();
let limit = PAGE;

sellWith(byId('failing-card'), { item: 'Hand grinder', card: 'tok_failing' });
sellWith(byId('kill-mid-charge'), { item: 'Glass carafe', card: 'tok_slow' }, (id) =>
  doomed.add(id),
);
for (const more of document.querySelectorAll('.more')) more.onclick = () => (limit += PAGE);

for (;;) {
  try {
    const board = await request('GET', '/demo', { query: { limit } });
    const sales = await request('GET', '/sales');
    redraw(() => show(board, sales));
  } catch (error) {
    redraw(() => showOffline(error));
  }
  await sleep(document.hidden ? 2000 : 300);
}

function showOffline({ message }) {
  document.body.dataset.state = 'offline';
  setText(byId('offline'), `${message} Trying again…`);
}

function show({ columns, workers, backlog, command }, sales) {
  document.body.dataset.state = 'live';
  for (const { stage, total, orders } of columns) {
    const column = byId(stage);
    showList(column.querySelector('ol'), orders, orderCard);
    setText(column.querySelector('.total'), String(total));
    column.querySelector('.more').hidden = total === orders.length;
    orders.forEach(killIfDoomed);
  }
  const chips = WORKERS.map((name) => ({ name, alive: workers.includes(name) }));
  showList(byId('workers'), chips, workerChip);

  const { lag = 0, pending = 0, suspended = 0, deadLetters = 0 } = backlog ?? {};
  const counts = `${lag + pending} in work · ${suspended} waiting · ${plural(deadLetters, 'dead letter')}`;
  setText(byId('backlog'), `Whole shop: ${counts}`);
  setText(byId('command'), command);
  setText(byId('sales-amount'), dollars(sales.amount));
  setText(byId('sales-orders'), `${plural(sales.orders, 'order')} paid`);
}

function killIfDoomed({ id, history }) {
  const charge = history.find(({ what }) => what === 'charged');
  if (charge && doomed.delete(id)) kill(charge.worker).catch((error) => toast(error.message));
}

async function kill(worker) {
  await request('POST', `/demo/workers/${worker}/kill`);
  toast(`Killed ${worker}. Its orders are taken over once its lease runs out.`);
}

function workerChip({ name, alive }) {
  const action = alive
    ? onClick(element('button', '', 'Kill'), () => kill(name))
    : element('span', '', 'dead');
  const chip = element('li', alive ? 'alive' : 'down', element('b', '', name), action);
  return Object.assign(chip, { id: name });
}
