import type { VNode } from 'preact';
import type { OutboxStats } from '../../../outbox-hooks.js';
import type { SetAside } from '../../protocol.js';
import { discardRow, resendAllRows, resendRow } from '../actions/outbox.js';
import { route } from '../route.js';
import { time } from '../time.js';
import { type Reading, useRead, whileEmpty } from '../use-read.js';
import { Pager, Refresh, Repair } from '../widgets/controls.js';
import { Card, Empty, Fact, Loaded, Title } from '../widgets/layout.js';
import { Code, MessageRow } from '../widgets/message-row.js';
import { OutboxFigures } from './outbox-figures.js';

export function Outbox({ outbox }: { readonly outbox: Reading<OutboxStats> }): VNode {
  const { after } = route();
  const rows = useRead('set-aside', { after }, whileEmpty);
  const { items = [], next, total = 0 } = rows.value ?? {};
  const latest = outbox.value?.setAside ?? total;
  const changed = (
    <span class="muted" role="status">
      {!rows.isLive && latest !== total && 'The rows have changed. Refresh to see them.'}
    </span>
  );
  const controls = (
    <>
      <Pager next={next} />
      <Refresh of={rows} />
      {items.length > 0 && <Repair onPress={resendAllRows}>Send all again</Repair>}
    </>
  );
  const none = after ? (
    <Empty title="None left here">Earlier pages may still have rows.</Empty>
  ) : (
    <Empty title="No rows are set aside">
      A row that Redis refuses appears here, with its error.
    </Empty>
  );
  return (
    <>
      <Title text="Outbox" />
      <OutboxFigures outbox={outbox} kind="tiles" />
      <Card title="Rows set aside" beside={changed} controls={controls}>
        <Loaded from={rows}>
          {() => (items.length > 0 ? items.map((row) => <Row key={row.id} row={row} />) : none)}
        </Loaded>
      </Card>
    </>
  );
}

function Row({ row }: { readonly row: SetAside }): VNode {
  const { id, stream, key, error, payload, addedAt } = row;
  const summary = (
    <>
      <span class="when">{time(addedAt)}</span>
      <span class="clip name">
        {stream}
        {key !== undefined && <span class="muted"> · {key}</span>}
      </span>
      <code class="clip">{payload.line}</code>
      <span class="clip muted">{error}</span>
    </>
  );
  return (
    <MessageRow summary={summary}>
      <dl class="facts">
        <Fact label="Row">{id}</Fact>
        <Fact label="Stream">{stream}</Fact>
        <Fact label="Key">{key}</Fact>
      </dl>
      <Code label="Payload" value={payload} />
      <Code label="Error" value={{ text: error, isCut: false }} />
      <div class="controls">
        <Repair onPress={() => resendRow(id)}>Send again</Repair>
        <Repair onPress={() => discardRow(id)} kind="danger">
          Discard
        </Repair>
      </div>
    </MessageRow>
  );
}
