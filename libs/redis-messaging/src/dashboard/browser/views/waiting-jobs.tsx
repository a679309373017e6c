import type { VNode } from 'preact';
import { useRead, whileEmpty } from '../use-read.js';
import { Refresh } from '../widgets/controls.js';
import { Card, Empty, Loaded } from '../widgets/layout.js';
import { Code, MessageRow } from '../widgets/message-row.js';

/** The jobs in a queue's list. They get an id only when a process takes them. */
export function WaitingJobs({ queue }: { readonly queue: string }): VNode {
  const jobs = useRead('waiting', { stream: queue }, whileEmpty);
  return (
    <Card title="Waiting jobs, newest first" controls={<Refresh of={jobs} />}>
      <Loaded from={jobs}>
        {({ items, hasMore }) => (
          <>
            {items.map((payload, at) => (
              <MessageRow key={at} summary={<code class="clip">{payload.line}</code>}>
                <Code label="Payload" value={payload} />
              </MessageRow>
            ))}
            {hasMore && <p class="note">Older jobs wait too.</p>}
            {items.length === 0 && <Empty title="No job is waiting">The list is empty.</Empty>}
          </>
        )}
      </Loaded>
    </Card>
  );
}
