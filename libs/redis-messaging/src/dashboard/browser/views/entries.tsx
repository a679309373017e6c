import type { VNode } from 'preact';
import type { StreamDetails } from '../../../admin/stream-stats.js';
import type { Entry } from '../../protocol.js';
import { route } from '../route.js';
import { timeOfId } from '../time.js';
import { useRead, whileEmpty } from '../use-read.js';
import { Pager, Refresh } from '../widgets/controls.js';
import { Card, Empty, Loaded } from '../widgets/layout.js';
import { EntryContents, MessageRow } from '../widgets/message-row.js';
import { WaitingJobs } from './waiting-jobs.js';

export function Entries({ stream }: { readonly stream: StreamDetails }): VNode {
  const entries = useRead('entries', { stream: stream.name, after: route().after }, whileEmpty);
  const isQueue = stream.kind === 'queue';
  const controls = (
    <>
      <Pager next={entries.value?.next} />
      <Refresh of={entries} />
    </>
  );
  const none = isQueue ? (
    <Empty title="No job is in progress">A job shows here once a process has taken it.</Empty>
  ) : (
    <Empty title="No entries">A stream shows what retention has kept.</Empty>
  );
  return (
    <>
      <Card title={isQueue ? 'Jobs in progress' : 'Newest first'} controls={controls}>
        <Loaded from={entries}>
          {({ items }) =>
            items.length === 0
              ? none
              : items.map((entry) => <Row key={entry.id} stream={stream.name} entry={entry} />)
          }
        </Loaded>
      </Card>
      {isQueue && <WaitingJobs queue={stream.name} />}
    </>
  );
}

function Row({ stream, entry }: { readonly stream: string; readonly entry: Entry }): VNode {
  const { id, payload } = entry;
  const summary = (
    <>
      <span class="when">{timeOfId(id)}</span>
      <code class="clip">{payload.line}</code>
    </>
  );
  return (
    <MessageRow summary={summary} page={{ stream, message: id }}>
      <EntryContents entry={entry} />
    </MessageRow>
  );
}
