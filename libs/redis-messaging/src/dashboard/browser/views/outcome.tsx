import type { VNode } from 'preact';
import type { SignalName } from '../../../admin/timeline.js';
import { count, duration } from '../../../wire/format.js';
import type { ShownOutcome } from '../../protocol.js';
import { retryNow, sendSignal, skip, type Waiting } from '../actions/messages.js';
import { timeAndDistance } from '../time.js';
import { Repair } from '../widgets/controls.js';
import { Fact } from '../widgets/layout.js';

const SKIPPABLE: ReadonlySet<ShownOutcome['state']> = new Set([
  'unread',
  'waiting',
  'released',
  'retrying',
  'suspended',
]);

/** The terms of a `<dl>` that say how a message's runs have gone, and what comes next. */
export function RunFacts({ outcome }: { readonly outcome: Omit<ShownOutcome, 'group'> }): VNode {
  const { consumer, runningFor, retryAt, wakesAt, attempts, crashes, reason } = outcome;
  return (
    <>
      <Fact label="Consumer">{consumer}</Fact>
      <Fact label="Running for">{runningFor !== undefined && duration(runningFor)}</Fact>
      <Fact label="Next run">{retryAt !== undefined && timeAndDistance(retryAt)}</Fact>
      <Fact label="Wakes by">{wakesAt !== undefined && timeAndDistance(wakesAt)}</Fact>
      <Fact label="Failed runs">{attempts !== undefined && count(attempts)}</Fact>
      <Fact label="Crashes">{crashes ? count(crashes) : undefined}</Fact>
      <Fact label="Reason">{reason}</Fact>
    </>
  );
}

interface SignalsProps {
  readonly stream: string;
  readonly signals: readonly SignalName[];
}

export function AwaitedSignals({ stream, signals }: SignalsProps): VNode {
  return (
    <>
      {signals.map(({ name, id }) => (
        <p class="controls" key={JSON.stringify([name, id])}>
          <span>
            It waits for the signal <b>{name}</b> for <b>{id}</b>.
          </span>
          <Repair onPress={() => sendSignal(stream, { name, id })}>Send it…</Repair>
        </p>
      ))}
    </>
  );
}

interface RepairsProps {
  readonly target: Waiting;
  readonly state: ShownOutcome['state'];
}

export function WaitingRepairs({ target, state }: RepairsProps): VNode {
  return (
    <>
      {state === 'retrying' && <Repair onPress={() => retryNow(target)}>Retry now…</Repair>}
      {state === 'suspended' && (
        <Repair onPress={() => retryNow({ ...target, state })}>Run again…</Repair>
      )}
      {SKIPPABLE.has(state) && (
        <Repair onPress={() => skip(target)} kind="danger">
          Skip…
        </Repair>
      )}
    </>
  );
}
