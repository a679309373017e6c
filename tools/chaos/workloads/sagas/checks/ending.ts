import { Kind, packId } from '../../../ledger.js';
import type { Entry } from '../../redis-view.js';
import { FINAL_STATES, type StepName, STEPS } from '../plan.js';
import type { Saga, Sighting } from '../saga.js';

/** The providers see only the undo of these. */
const CHILD_STEPS: readonly StepName[] = ['box', 'items'];

/** Judges how an order has ended, and whether its letter says what is left. */
export function* checkEnding(saga: Saga): Generator<string> {
  const { job, entries, letters, jobExpires } = saga.remains;
  const [letter] = letters;
  if (entries.length > 1) yield 'two entries';
  if (!FINAL_STATES.some((state) => state === job.state)) return yield 'a job never ended';
  if (letters.length > (job.state === 'done' ? 0 : 1)) yield 'a dead letter too many';
  if (saga.has(Kind.StepsChanged) && !saga.metUnguardedChange) yield 'STEPS_CHANGED without cause';
  if (job.state === 'failed' && !hasCause(saga)) yield 'an order failed without cause';
  if (job.state === 'done') return;

  const readings = saga.all(Kind.OrderLetterRead);
  if (letter) {
    const reading = readings.find(({ value }) => value === packId(letter.id));
    if (!reading) return yield 'a letter that nobody was given';
    const notUndone = notUndoneIn(reading);
    yield* checkNotUndone(saga, notUndone);
    yield* checkError(saga, letter, notUndone);
    if (jobExpires === notUndone.length > 0) yield "a job's record and its letter don't last alike";
  } else if (saga.requests('discard without undo').length > 0) {
    yield* checkNotUndone(saga, notUndoneIn(readings.at(-1)!));
  } else {
    if (job.state === 'failed') yield 'failed with no dead letter';
    if (saga.account(...STEPS).standing > 0) yield 'an effect that no letter tells of';
  }
}

function hasCause(saga: Saga): boolean {
  const readings = saga.all(Kind.OrderLetterRead);
  // If an order stops for something else before it learns that a child has failed, it learns that after its redrive.
  const hasLearnedLate = readings[0]?.group === 0 && readings.at(-1)!.group === 1;
  const since = hasLearnedLate ? 0 : (saga.requests('redrive')[0]?.time ?? 0);
  const failures = saga.all(
    Kind.EffectFailed,
    Kind.UndoFailed,
    Kind.OrderFailing,
    Kind.OrderRejecting,
  );
  return saga.metUnguardedChange || failures.some(({ time }) => time >= since);
}

function notUndoneIn({ attempt: bits }: Sighting): StepName[] {
  return STEPS.filter((_, index) => (bits & (1 << index)) !== 0);
}

function* checkNotUndone(saga: Saga, notUndone: readonly StepName[]): Generator<string> {
  for (const step of STEPS) {
    if (CHILD_STEPS.includes(step) || (step === 'ship' && !saga.order.isRecallable)) continue;
    const { isOpen, hasFailedUndo } = saga.account(step);
    if (!notUndone.includes(step)) {
      if (isOpen) yield 'a letter leaves out a step that is not undone';
    } else if (!isOpen && !hasFailedUndo && !saga.metUnguardedChange && !saga.wasCutShort) {
      yield 'a letter lists a step that has nothing to undo';
    }
  }
}

/** After a decision to undo, the error has to say how far that got. */
function* checkError(
  saga: Saga,
  { fields }: Entry,
  notUndone: readonly StepName[],
): Generator<string> {
  if (!/^\{"undoing":(?![^]*^\{"redriven":)/m.test(fields['_dlq.steps'] ?? '')) return;
  const { message } = JSON.parse(fields['_dlq.error']!) as { message: string };
  if (notUndone.some((step) => !new RegExp(`Not undone: .*"${step}"`).test(message))) {
    yield "a letter's error leaves out a step that is not undone";
  }
  if (
    saga.shipments.standing > 0 &&
    !message.includes('stopped at "ship"') &&
    !notUndone.includes('ship')
  ) {
    yield 'a shipment that no letter tells of';
  }
}
