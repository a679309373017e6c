import type { Entry } from '../../protocol.js';
import { read } from '../api.js';
import { h } from '../dom.js';
import { time } from '../format.js';
import { route } from '../route.js';
import { button, card, code, empty, loaded, message, pager, stat, type View } from '../widgets.js';

export function entriesView(stream: string): View {
  const { after } = route();
  const element = loaded(async (reload) => {
    const page = await read('entries', { stream, after });
    return [
      card(
        [h('h2', '', 'Newest first'), h('div', 'end', button('Refresh', reload))],
        ...page.items.map(entryRow),
        page.items.length === 0 &&
          empty(
            'No entries',
            'A stream shows what retention has kept, and a queue its jobs in progress.',
          ),
        pager(page),
      ),
    ];
  });
  return { element };
}

function entryRow({ id, key, headers, payload }: Entry): HTMLElement {
  return message([h('code', 'when', id), h('code', 'clip', payload.line)], () => [
    h('dl', 'facts', stat('Added', time(Number.parseInt(id))), key && stat('Key', key)),
    code('Payload', payload),
    headers.line !== '{}' && code('Headers', headers),
  ]);
}
