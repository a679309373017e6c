import { toast } from './actions.js';
import { hasOutbox, isReadOnly, urlOf } from './api.js';
import { type Child, fill, h, patch } from './dom.js';
import { count } from './format.js';
import { Monitor } from './monitor.js';
import { OutboxMonitor } from './outbox-monitor.js';
import { route } from './route.js';
import { themeButton } from './theme.js';
import { channelsView } from './views/channels.js';
import { outboxView } from './views/outbox.js';
import { outboxBadge } from './views/outbox-figures.js';
import { overviewView } from './views/overview.js';
import { streamView } from './views/stream.js';
import { badge, button, link, type View } from './widgets.js';

const monitor = new Monitor(update);
const outbox = hasOutbox ? new OutboxMonitor(update) : undefined;
const menu = h('nav', { 'aria-label': 'Main' });
const status = h('div', 'status');
const banner = h('div', { class: 'banner', role: 'alert' });
const main = h('main', { tabindex: -1 });
let view: View | undefined;

function menuItems(): Child[] {
  const { stream, view: name, from } = route();
  const streams = monitor.overview?.items ?? [];
  return [
    link({}, !stream && !name, 'Overview'),
    link({ view: 'channels' }, name === 'channels', 'Channels'),
    outbox && link({ view: 'outbox' }, name === 'outbox', 'Outbox', outboxBadge(outbox)),
    streams.length > 0 && h('p', '', 'Streams and queues'),
    ...streams.map(({ name: own, deadLetters }) =>
      link(
        { stream: own, from },
        own === stream,
        h('span', 'clip', own),
        deadLetters > 0 && badge(count(deadLetters), 'bad'),
      ),
    ),
  ];
}

function update(): void {
  const { trouble, overview } = monitor;
  const connection = overview ? badge('Live', 'good') : badge('Connecting');
  patch(menu, ...menuItems());
  patch(
    status,
    trouble ? badge('Disconnected', 'bad') : connection,
    isReadOnly && badge('Read-only'),
  );
  const figures = outbox ? 'The figures from Redis' : 'These figures';
  patch(banner, trouble && `Disconnected. ${trouble} ${figures} may be stale. Trying again…`);
  main.classList.toggle('stale', Boolean(trouble));
  view?.update?.();
}

function open(): [heading: string, View] {
  const { stream, view: name } = route();
  if (stream) return [stream, streamView(monitor, stream)];
  if (name === 'channels') return ['Channels', channelsView()];
  if (name === 'outbox' && outbox) return ['Outbox', outboxView(outbox)];
  return ['Overview', overviewView(monitor, outbox)];
}

function navigate(): void {
  view?.leave?.();
  const [heading, opened] = open();
  view = opened;
  document.title = `${heading} · Redis Messaging`;
  fill(main, view.element);
  update();
  void monitor.poll();
}

fill(
  document.body,
  button('Skip to content', () => main.focus(), 'skip'),
  h(
    'aside',
    '',
    h('div', 'brand', h('img', { src: urlOf('assets/icon.svg'), alt: '' }), 'Redis Messaging'),
    menu,
    h('footer', '', status, themeButton()),
  ),
  h('div', 'content', banner, main),
  toast,
);
addEventListener('hashchange', () => {
  navigate();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
document.addEventListener('visibilitychange', () => {
  void monitor.poll();
  void outbox?.poll();
});
navigate();
void outbox?.poll();
