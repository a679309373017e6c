import type { VNode } from 'preact';
import { count, errorLine, plural } from '../../../wire/format.js';
import type { Step } from '../../protocol.js';
import { time, timeAndDistance } from '../time.js';
import { Link, Repair } from '../widgets/controls.js';
import { Badge, type Tone } from '../widgets/layout.js';
import { Code } from '../widgets/message-row.js';

const STATES: Record<Step['state'], readonly [label: string, tone?: Tone]> = {
  begun: ['Begun, with no result', 'warn'],
  threw: ['Threw', 'bad'],
  retrying: ['Waits for its retry', 'warn'],
  waiting: ['Waiting'],
  done: ['Done', 'good'],
  'timed-out': ['Timed out', 'warn'],
  undoing: ['Not undone yet', 'bad'],
  undone: ['Undone', 'warn'],
};

interface TimelineProps {
  readonly steps: readonly Step[];
  /** Set if a signal's payload can still be corrected. It gets the wait's name. */
  readonly onReplace: ((name: string) => unknown) | undefined;
}

/** A message's steps, waits and children, in the order in which they began. */
export function Timeline({ steps, onReplace }: TimelineProps): VNode {
  return (
    <ol class="timeline" aria-label="Steps">
      {steps.map((step) => (
        <Item key={step.name} step={step} onReplace={onReplace} />
      ))}
    </ol>
  );
}

function Item({ step, onReplace }: { readonly step: Step } & Omit<TimelineProps, 'steps'>): VNode {
  const { name, kind, state, value, children, error } = step;
  const [label, tone] = STATES[state];
  return (
    <li class={tone}>
      <p class="controls">
        <b>{name}</b>
        <Badge tone={tone}>{label}</Badge>
        <span class="muted">{detailsOf(step)}</span>
        {onReplace && kind === 'signal' && state === 'done' && (
          <Repair onPress={() => onReplace(name)}>Replace its payload…</Repair>
        )}
      </p>
      {error && (
        <p class="muted">
          {error.wasCaught ? 'The handler went on from ' : 'Its last error was '}
          <code>{errorLine(error)}</code>
        </p>
      )}
      {children && <Children set={children} />}
      {value && <Value value={value} />}
    </li>
  );
}

function detailsOf({ kind, state, hasUndo, since, until, failures }: Step): string {
  const isWaiting = state === 'waiting';
  return [
    kind,
    hasUndo && state === 'done' && 'has an undo',
    failures !== undefined && `failed ${plural(failures, 'time')}`,
    state === 'retrying' && until !== undefined && `next attempt ${timeAndDistance(until)}`,
    since !== undefined && `since ${time(since)}`,
    until !== undefined &&
      (isWaiting || kind === 'sleep' || state === 'timed-out') &&
      `until ${isWaiting ? timeAndDistance(until) : time(until)}`,
  ]
    .filter(Boolean)
    .join(' · ');
}

function Children({ set }: { readonly set: NonNullable<Step['children']> }): VNode {
  const { stream, group, ids, total, ended } = set;
  return (
    <details open={ids.length <= 10}>
      <summary>
        {count(ended)} of {count(total)} in {stream} have ended
        {ids.length < total && `. These are ${count(ids.length)} of them`}
      </summary>
      <p class="controls">
        {ids.map((id) => (
          <Link key={id} to={{ stream, message: id, group }}>
            <code>{id}</code>
          </Link>
        ))}
      </p>
    </details>
  );
}

/** A short one needs no opening. */
function Value({ value }: { readonly value: NonNullable<Step['value']> }): VNode {
  if (value.line.length <= 100) return <code>{value.line}</code>;
  return (
    <details>
      <summary>
        <code class="clip">{value.line}</code>
      </summary>
      <Code label="Value" value={value} />
    </details>
  );
}
