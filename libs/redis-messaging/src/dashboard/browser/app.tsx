import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { Dialogs } from './actions/dialog.js';
import { Toast } from './actions/toast.js';
import { hasOutbox, SIGNED_OUT } from './api.js';
import { useRoute } from './route.js';
import { Sidebar } from './sidebar.js';
import { useFocusNearby } from './use-focus.js';
import { useRead } from './use-read.js';
import { Channels } from './views/channels.js';
import { Find } from './views/find.js';
import { Outbox } from './views/outbox.js';
import { Overview } from './views/overview.js';
import { Stream } from './views/stream.js';
import { Upcoming } from './views/upcoming.js';
import { Button } from './widgets/controls.js';
import { Title } from './widgets/layout.js';

export function App(): VNode {
  const { stream, view, tab, message, filter, after } = useRoute();
  const isOverview = !stream && !view;
  const overview = useRead('overview', isOverview ? { filter, after } : {}, true);
  const details = useRead('stream', stream ? { stream } : undefined, true);
  // It is read apart from Redis, so that either one's figures show while the other is down.
  const outbox = useRead('outbox', hasOutbox ? {} : undefined, true);
  const trouble = overview.trouble ?? (details.value && details.trouble);

  const open = (): [heading: string, VNode] => {
    if (stream) return [stream, <Stream key={stream} name={stream} reading={details} />];
    if (view === 'find') return titled('Find', <Find />);
    if (view === 'upcoming') return titled('Upcoming', <Upcoming />);
    if (view === 'channels') return ['Channels', <Channels isRedisAway={Boolean(trouble)} />];
    if (view === 'outbox' && hasOutbox) return ['Outbox', <Outbox outbox={outbox} />];
    return ['Overview', <Overview overview={overview} outbox={outbox} />];
  };
  const [heading, content] = open();

  useFocusNearby();
  const main = useRef<HTMLElement>(null);
  const hasMoved = useRef(false);
  useLayoutEffect(() => {
    // As after a page load, the keyboard starts at the top of the new view. Paging leaves it be.
    if (hasMoved.current) main.current?.focus({ preventScroll: true });
    hasMoved.current = true;
    document.title = `${heading} · Redis Messaging`;
    scrollTo(0, 0);
  }, [heading, stream, tab, message]);

  return (
    <>
      <Button onPress={() => main.current?.focus()} kind="skip">
        Skip to content
      </Button>
      <Sidebar streams={overview.value?.items} trouble={trouble} outbox={outbox} />
      <div class="content">
        <div class="banner" role="alert">
          {trouble && bannerOf(trouble)}
        </div>
        <main ref={main} tabIndex={-1} class={trouble ? 'stack stale' : 'stack'}>
          {content}
        </main>
      </div>
      <Toast />
      <Dialogs />
    </>
  );
}

function titled(heading: string, view: VNode): [heading: string, VNode] {
  return [
    heading,
    <>
      <Title text={heading}>
        <span class="muted">in every stream and queue</span>
      </Title>
      {view}
    </>,
  ];
}

function bannerOf(trouble: string): string {
  if (trouble === SIGNED_OUT) return trouble;
  return `Disconnected. ${trouble} The figures from Redis may be stale. Trying again…`;
}
