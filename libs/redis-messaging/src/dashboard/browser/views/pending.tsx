import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { StreamDetails } from '../../../admin/stream-stats.js';
import type { Pending as PendingEntry } from '../../protocol.js';
import { count, errorLine } from '../format.js';
import { route } from '../route.js';
import { time, timeOfId } from '../time.js';
import { useRead, whileEmpty } from '../use-read.js';
import { GroupChoice, Pager, Refresh } from '../widgets/controls.js';
import { Badge, Card, Empty, Fact, Loaded } from '../widgets/layout.js';
import { Code, MessageRow, Stack } from '../widgets/message-row.js';

export function Pending({ stream: { name, groups } }: { readonly stream: StreamDetails }): VNode {
  // It is chosen once, so that the list never turns to another group by itself.
  const busiest = useMemo(
    () => groups.toSorted((a, b) => b.pending - a.pending)[0]?.name,
    [groups.length > 0],
  );
  const { group = busiest } = route();
  if (group === undefined)
    return (
      <Card title="Pending">
        <Empty title="No groups">A group appears when its handler first boots.</Empty>
      </Card>
    );
  const choices = groups.map(
    (each) => [each.name, `${each.name} · ${count(each.pending)}`] as const,
  );
  return (
    <PendingList stream={name} group={group}>
      <GroupChoice chosen={group} choices={choices} />
    </PendingList>
  );
}

interface ListProps {
  readonly stream: string;
  readonly group: string;
  readonly children: VNode;
}

function PendingList({ stream, group, children }: ListProps): VNode {
  const pending = useRead('pending', { stream, group, after: route().after }, whileEmpty);
  const controls = (
    <>
      <Pager next={pending.value?.next} pinned={{ group }} />
      <Refresh />
    </>
  );
  return (
    <Card title="Pending" beside={children} controls={controls}>
      <Loaded from={pending}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty title="Nothing is pending">
              A message shows here while it runs or waits for a retry.
            </Empty>
          ) : (
            items.map((entry) => <Row key={entry.id} stream={stream} group={group} entry={entry} />)
          )
        }
      </Loaded>
    </Card>
  );
}

interface RowProps {
  readonly stream: string;
  readonly group: string;
  readonly entry: PendingEntry;
}

function Row({ stream, group, entry }: RowProps): VNode {
  const { messageId, state, payload, error, consumer, retryAt } = entry;
  const summary = (
    <>
      <span class="when">{timeOfId(messageId)}</span>
      <code class="clip">{payload.line}</code>
      <span class="clip muted">{error ? errorLine(error) : consumer}</span>
      <Badge tone={state === 'retrying' ? 'warn' : undefined}>{state}</Badge>
    </>
  );
  return (
    <MessageRow summary={summary} page={{ stream, message: messageId, group }}>
      <dl class="facts">
        <Fact label="Consumer">{consumer}</Fact>
        <Fact label="Next run">{retryAt && time(retryAt)}</Fact>
        <Fact label="Failed runs">{count(entry.attempts)}</Fact>
        <Fact label="Crashes">{count(entry.crashes)}</Fact>
      </dl>
      <Code label="Payload" value={payload} />
      {error && <Stack error={error} />}
    </MessageRow>
  );
}
