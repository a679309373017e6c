import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { OutboxStats } from '../../../outbox-hooks.js';
import { count } from '../../../wire/format.js';
import type { Reads } from '../../protocol.js';
import { hasOutbox } from '../api.js';
import { useSampling } from '../history.js';
import { replaceWith, route } from '../route.js';
import type { Reading } from '../use-read.js';
import { Link, Pager } from '../widgets/controls.js';
import { Card, Empty, Missing, Title } from '../widgets/layout.js';
import { OutboxFigures } from './outbox-figures.js';
import { StreamCard } from './stream-card.js';
import { StateCounts, Totals } from './totals.js';

/** Each filter costs a look at every stream, so it waits for a pause in the typing. */
const TYPING_MS = 250;

interface OverviewProps {
  readonly overview: Reading<Reads['overview']>;
  readonly outbox: Reading<OutboxStats>;
}

export function Overview({ overview: { value, at = 0, trouble }, outbox }: OverviewProps): VNode {
  useSampling(value?.items ?? [], at);
  return (
    <>
      <Title text="Overview">{value && <StateCounts totals={value.totals} />}</Title>
      {value && <Totals totals={value.totals} at={at} />}
      {hasOutbox && (
        <Card title={<Link to={{ view: 'outbox' }}>Outbox</Link>}>
          <OutboxFigures outbox={outbox} kind="facts" />
        </Card>
      )}
      <div class="controls">
        <Filter filter={route().filter ?? ''} />
        <span class="muted">{value && extentOf(value)}</span>
        <Pager next={value?.next} />
      </div>
      {!value && <Missing trouble={trouble} />}
      {value?.items.map((stream) => (
        <StreamCard key={stream.name} stream={stream} />
      ))}
      {value?.items.length === 0 && <div class="card">{noStreams(value)}</div>}
    </>
  );
}

function Filter({ filter }: { readonly filter: string }): VNode {
  const [text, setText] = useState(filter);
  const typing = useRef<number | undefined>(undefined);
  useLayoutEffect(() => {
    // A link or Back has changed it.
    if (typing.current === undefined) setText(filter);
  }, [filter]);
  useLayoutEffect(() => () => clearTimeout(typing.current), []);
  const type = (typed: string): void => {
    setText(typed);
    clearTimeout(typing.current);
    typing.current = window.setTimeout(() => {
      typing.current = undefined;
      replaceWith({ filter: typed || undefined });
    }, TYPING_MS);
  };
  return (
    <input
      type="search"
      class="filter"
      aria-label="Filter by stream, group or state"
      placeholder="Filter by stream, group or state"
      spellcheck={false}
      value={text}
      onInput={({ currentTarget }) => type(currentTarget.value)}
    />
  );
}

function extentOf({ items, matching, totals }: Reads['overview']): string {
  if (items.length === totals.streams) return '';
  const passing = matching < totals.streams && matching > items.length;
  return `${count(items.length)} of ${passing ? `${count(matching)} that match` : count(totals.streams)}`;
}

function noStreams({ matching, totals }: Reads['overview']): VNode {
  if (matching > 0) return <Empty title="None left here">Earlier pages have them all.</Empty>;
  if (totals.streams > 0)
    return <Empty title="Nothing matches">No stream, group or state has that in its name.</Empty>;
  return (
    <Empty title="No streams or queues yet">
      They appear with their first message or handler. If you expected some, check the prefix.
    </Empty>
  );
}
