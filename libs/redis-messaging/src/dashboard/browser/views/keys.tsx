import type { VNode } from 'preact';
import type { StreamDetails } from '../../../admin/stream-stats.js';
import { count } from '../../../wire/format.js';
import type { Group } from '../actions/groups.js';
import { retryNow, skip, skipSomeKey } from '../actions/messages.js';
import { isReadOnly } from '../api.js';
import { once, useRead } from '../use-read.js';
import { Link, Refresh, Repair } from '../widgets/controls.js';
import { Card, Empty, Loaded, Table } from '../widgets/layout.js';
import { OneGroup } from './one-group.js';

const HEADINGS = ['Key', 'Waiting', ...(isReadOnly ? [] : ['Repair'])];

export function Keys({ stream }: { readonly stream: StreamDetails }): VNode {
  return (
    <OneGroup stream={stream} size={({ lag, retrying }) => lag + retrying}>
      {(group, choice) => <List target={{ stream: stream.name, group }} choice={choice} />}
    </OneGroup>
  );
}

function List({ target, choice }: { readonly target: Group; readonly choice: VNode }): VNode {
  // Even an empty answer may have read a million messages, so it is not asked for again.
  const keys = useRead('keys', target, once);
  const controls = (
    <>
      <Refresh of={keys} />
      <Repair onPress={() => skipSomeKey(target)} kind="danger">
        Skip a key…
      </Repair>
    </>
  );
  return (
    <Card title="Largest backlogs" beside={choice} controls={controls}>
      <Loaded from={keys}>
        {({ items, isComplete }) => (
          <>
            {!isComplete && (
              <p class="note">There were too many to count, so each figure is the least.</p>
            )}
            {items.length === 0 ? (
              <Empty title="No key has a backlog">
                Messages with a key show here while they wait to start or to be retried.
              </Empty>
            ) : (
              <Table
                kind="keys"
                headings={HEADINGS}
                rows={items.map(({ key, messages }) => ({
                  key,
                  cells: [
                    <Link to={{ ...target, tab: 'find', key }}>{key}</Link>,
                    count(messages),
                    <div class="controls">
                      <Repair onPress={() => retryNow({ ...target, key })}>Retry now…</Repair>
                      <Repair onPress={() => skip({ ...target, key })} kind="danger">
                        Skip…
                      </Repair>
                    </div>,
                  ],
                }))}
              />
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}
