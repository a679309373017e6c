import { toast } from './actions.js';
import { isReadOnly, urlOf } from './api.js';
import { type Child, fill, h, patch } from './dom.js';
import { count } from './format.js';
import { Monitor } from './monitor.js';
import { route } from './route.js';
import { themeButton } from './theme.js';
import { channelsView } from './views/channels.js';
import { overviewView } from './views/overview.js';
import { streamView } from './views/stream.js';
import { badge, button, link, type View } from './widgets.js';

const monitor = new Monitor(update);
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
  patch(banner, trouble && `Disconnected. ${trouble} These figures may be stale. Trying again…`);
  main.classList.toggle('stale', Boolean(trouble));
  view?.update?.();
}

function navigate(): void {
  const { stream, view: name } = route();
  view?.leave?.();
  if (stream) view = streamView(monitor, stream);
  else view = name === 'channels' ? channelsView() : overviewView(monitor);
  document.title = `${stream ?? (name ? 'Channels' : 'Overview')} · Redis Messaging`;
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
document.addEventListener('visibilitychange', () => void monitor.poll());
navigate();
