import { read } from '../api.js';
import { h } from '../dom.js';
import { count } from '../format.js';
import { route } from '../route.js';
import { button, card, empty, loaded, pager, table, title, type View } from '../widgets.js';
import { LiveTail } from './live-tail.js';

export function channelsView(): View {
  const { after } = route();
  const tail = new LiveTail();
  const list = loaded(async (reload) => {
    const page = await read('channels', { after });
    const rows = page.items.map(({ name, subscribers }) => [
      h('code', '', name),
      count(subscribers),
      button('Tail', () => tail.start(name.replace(/[*?[\]\\]/g, '\\$&'))),
    ]);
    return [
      card(
        [h('h2', '', 'Active channels'), h('div', 'end', button('Refresh', reload))],
        rows.length > 0
          ? table('channels', ['Channel', 'Subscribers', 'Watch'], rows)
          : empty(
              'No channel has a subscriber',
              'Redis lists only channels that are subscribed by name, not by pattern.',
            ),
        pager(page),
      ),
    ];
  });
  return {
    element: h('div', 'stack', title('Channels'), tail.element, list),
    leave: () => tail.stop(),
  };
}
