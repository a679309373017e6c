import type { VNode } from 'preact';
import type { OutboxStats } from '../../../outbox-hooks.js';
import type { Reads } from '../../protocol.js';
import { hasOutbox } from '../api.js';
import { useSampling } from '../history.js';
import type { Reading } from '../use-read.js';
import { Link, Pager } from '../widgets/controls.js';
import { Card, Empty, Missing, Title } from '../widgets/layout.js';
import { OutboxFigures } from './outbox-figures.js';
import { StreamCard } from './stream-card.js';

interface OverviewProps {
  readonly overview: Reading<Reads['overview']>;
  readonly outbox: Reading<OutboxStats>;
}

export function Overview({ overview: { value, trouble }, outbox }: OverviewProps): VNode {
  useSampling(value, value?.items ?? []);
  return (
    <>
      <Title text="Overview">
        <Pager next={value?.next} />
      </Title>
      {hasOutbox && (
        <Card title={<Link to={{ view: 'outbox' }}>Outbox</Link>}>
          <OutboxFigures outbox={outbox} kind="facts" />
        </Card>
      )}
      {!value && <Missing trouble={trouble} />}
      {value?.items.map((stream) => (
        <StreamCard key={stream.name} stream={stream} />
      ))}
      {value?.items.length === 0 && (
        <div class="card">
          <Empty title="No streams or queues yet">
            They appear with their first message or handler. If you expected some, check the prefix.
          </Empty>
        </div>
      )}
    </>
  );
}
