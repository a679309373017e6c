import type { VNode } from 'preact';
import type { OutboxStats } from '../../../outbox-hooks.js';
import { count, duration } from '../../../wire/format.js';
import { withRetryNote } from '../api.js';
import type { Reading } from '../use-read.js';
import { Fact } from '../widgets/layout.js';

interface FiguresProps {
  readonly outbox: Reading<OutboxStats>;
  readonly kind: 'tiles' | 'facts';
}

export function OutboxFigures({ outbox: { value: stats, trouble }, kind }: FiguresProps): VNode {
  const figure = (value: number | undefined): string => (value === undefined ? '–' : count(value));
  return (
    <>
      <dl class={`outbox ${kind} ${trouble ? 'stale' : ''}`}>
        <Fact label="Backlog">{figure(stats?.backlog)}</Fact>
        <Fact label="Oldest">{stats?.backlog ? duration(stats.oldestAge) : '–'}</Fact>
        <Fact label="Set aside" tone={stats?.setAside ? 'bad' : undefined}>
          {figure(stats?.setAside)}
        </Fact>
        <Fact label="Held behind them">{figure(stats?.held)}</Fact>
      </dl>
      {trouble && (
        <p class={`note bad ${kind === 'tiles' ? 'card' : ''}`} role="alert">
          The outbox can't be read. {withRetryNote(trouble)}
        </p>
      )}
    </>
  );
}
