import type { Pending } from '../../protocol.js';
import { read } from '../api.js';
import { h } from '../dom.js';
import { count, duration, time } from '../format.js';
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

export function pendingView(stream: string): View {
  const here = route();
  const element = loaded(async (reload) => {
    const { groups } = await read('stream', { stream });
    const group = here.group ?? (groups.find(({ pending }) => pending > 0) ?? groups[0])?.name;
    const page = group ? await read('pending', { stream, group, after: here.after }) : undefined;
    const choices = groups.map(({ name, pending }) =>
      link(
        { ...here, group: name, after: undefined },
        name === group,
        `${name} · ${count(pending)}`,
      ),
    );
    return [
      card(
        [
          h('nav', { class: 'choices', 'aria-label': 'Groups' }, ...choices),
          h('div', 'end', button('Refresh', reload)),
        ],
        ...(page?.items.map(pendingRow) ?? []),
        !page?.items.length &&
          empty('Nothing is pending', 'A message shows here while it runs or waits for a retry.'),
        page && pager(page, 'after', { group }),
      ),
    ];
  });
  return { element };
}

function pendingRow(entry: Pending): HTMLElement {
  const { state, payload, error, consumer, retryAt } = entry;
  const summary = [
    h('code', 'when', entry.messageId),
    h('code', 'clip', payload.line),
    h('span', 'clip muted', error ? errorLine(error) : consumer),
    badge(state, state === 'retrying' ? 'warn' : ''),
  ];
  return message(summary, () => [
    h(
      'dl',
      'facts',
      consumer && stat('Consumer', consumer),
      retryAt !== undefined && stat('Next run', time(retryAt)),
      stat('Idle', duration(entry.idle)),
      stat('Failed runs', count(entry.attempts)),
      stat('Crashes', count(entry.crashes)),
    ),
    code('Payload', payload),
    error && stack(error),
  ]);
}
