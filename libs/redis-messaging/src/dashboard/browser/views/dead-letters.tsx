import type { VNode } from 'preact';
import type { StreamDetails } from '../../../admin/stream-stats.js';
import { count } from '../../../wire/format.js';
import { route } from '../route.js';
import { useRead, whileEmpty } from '../use-read.js';
import { GroupChoice, Refresh } from '../widgets/controls.js';
import { Card, Empty, Loaded } from '../widgets/layout.js';
import { Causes } from './causes.js';
import { LetterList } from './letter-list.js';

export function DeadLetters({ stream }: { readonly stream: StreamDetails }): VNode {
  const { group, cause, unsettled } = route();
  const { deadLetters: total } = stream.groups.find(({ name }) => name === group) ?? stream;
  // The causes cost a read of every letter, while the stream's figures are there anyway.
  const read = useRead(
    'causes',
    total > 0 ? { stream: stream.name, group } : undefined,
    whileEmpty,
  );
  const causes = total > 0 ? read : { value: { items: [] } };
  const choices = stream.groups.map(
    ({ name, deadLetters }) => [name, `${name} · ${count(deadLetters)}`] as const,
  );
  const controls = (
    <>
      <GroupChoice
        chosen={group}
        choices={[['', `Every group · ${count(stream.deadLetters)}`], ...choices]}
      />
      <Refresh of={read} />
    </>
  );
  return (
    <>
      <Card title="Most common errors" controls={controls}>
        <Loaded from={causes}>
          {({ items }) =>
            items.length > 0 ? (
              <Causes causes={items} />
            ) : (
              <Empty title={group ? `No dead letters of ${group}` : 'No dead letters'}>
                A message that a group gives up on appears here, with its error.
              </Empty>
            )
          }
        </Loaded>
      </Card>
      {Boolean(causes.value?.items.length) && (
        // A selection lasts from page to page, but not into a list that doesn't hold it.
        <LetterList key={JSON.stringify([group, cause, unsettled])} stream={stream} />
      )}
    </>
  );
}
