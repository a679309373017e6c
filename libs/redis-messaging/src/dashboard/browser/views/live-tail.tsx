import type { VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { time } from '../time.js';
import { type Line, type Tail, useTail } from '../use-tail.js';
import { Badge, Card, Empty, type Tone } from '../widgets/layout.js';
import { Code, MessageRow } from '../widgets/message-row.js';

interface LiveTailProps {
  /** What is being tailed, if anything is. */
  readonly pattern: string | undefined;
  /** The server tells only of an outage that starts while it tails. */
  readonly isRedisAway: boolean;
  readonly onChoose: (pattern: string | undefined) => void;
}

const STATUSES: Record<Tail['status'], [label: string, tone: Tone]> = {
  connecting: ['Connecting', undefined],
  listening: ['Listening', 'good'],
  interrupted: ['Redis is out of reach', 'bad'],
  refused: ['Refused', 'bad'],
  reconnecting: ['Reconnecting, and missing messages', 'bad'],
};

export function LiveTail({ pattern, isRedisAway, onChoose }: LiveTailProps): VNode {
  const isOn = pattern !== undefined;
  const [typed, setTyped] = useState(pattern ?? '*');
  useLayoutEffect(() => setTyped((before) => pattern ?? before), [pattern]);
  const { status, lines } = useTail(pattern);
  const isCutOff = isRedisAway && status !== 'reconnecting';
  const [label, tone] = isOn ? STATUSES[isCutOff ? 'interrupted' : status] : ['Stopped'];
  const form = (
    <form
      class="controls"
      onSubmit={(event) => {
        event.preventDefault();
        // A pasted name often brings a space along.
        onChoose(isOn ? undefined : typed.trim() || '*');
      }}
    >
      <input
        aria-label="Channel or pattern"
        value={typed}
        spellcheck={false}
        onInput={({ currentTarget }) => {
          setTyped(currentTarget.value);
          if (isOn) onChoose(undefined);
        }}
      />
      <button class="primary" onClick={(event) => event.detail > 1 && event.preventDefault()}>
        {isOn ? 'Stop' : 'Start'}
      </button>
    </form>
  );
  const state = (
    <span role="status">
      <Badge tone={tone}>{label}</Badge>
    </span>
  );
  return (
    <Card title="Live tail" beside={state} controls={form}>
      <div class="tail">
        {lines.map((line) => (
          <TailRow key={line.id} line={line} />
        ))}
      </div>
      {lines.length === 0 && (
        <Empty title="No messages yet">
          {isOn
            ? 'They show here as they are published.'
            : 'Start a tail of a channel, or of a pattern such as user:*.'}
        </Empty>
      )}
    </Card>
  );
}

function TailRow({ line }: { readonly line: Line }): VNode {
  if ('notice' in line) return <p class="note">{line.notice}</p>;
  const summary = (
    <>
      <span class="when">{time(line.at)}</span>
      <b class="clip name">{line.channel}</b>
      <code class="clip">{line.payload.line}</code>
    </>
  );
  return (
    <MessageRow summary={summary}>
      <Code label="Payload" value={line.payload} />
    </MessageRow>
  );
}
