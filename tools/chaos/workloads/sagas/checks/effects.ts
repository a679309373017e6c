import { Kind } from '../../../ledger.js';
import { FINAL_STATES, STEPS } from '../plan.js';
import { CANCELS, type Saga } from '../saga.js';

/** Judges the providers' books by themselves, and against what people and handlers have decided. */
export function* checkEffects(saga: Saga): Generator<string> {
  const { charges, shipments } = saga;
  // At any moment, since a redrive that charges again would hide it at the end.
  const moments = [...shipments.landed.values(), ...charges.voided.values()];
  if (moments.some((time) => shipments.standingAt(time) > 0 && charges.standingAt(time) === 0))
    yield 'refunded and shipped';
  if (charges.wasDoubled) yield 'charged twice with no refund between';
  if (shipments.wasDoubled) yield 'shipped twice with no recall between';
  if (saga.remains.job.state === 'done' && (charges.standing !== 1 || shipments.standing !== 1)) {
    yield 'done, but not paid and shipped once';
  }
  yield* checkUndos(saga);
  yield* checkCancels(saga);
}

function* checkUndos(saga: Saga): Generator<string> {
  const { asked, voided } = saga.account(...STEPS);
  for (const [key, voidedAt] of voided) {
    // A cancel is final. An `UnrecoverableError` says nothing of the steps that a redrive runs after it.
    const isRejected = saga
      .all(Kind.OrderRejecting)
      .some(({ time }) => (asked.get(key) ?? 0) <= time && time <= voidedAt);
    if (isRejected || saga.cancels.some((time) => time <= voidedAt)) continue;
    yield saga.charges.voided.has(key)
      ? 'refunded without a decision'
      : 'undone without a decision';
  }
}

function* checkCancels(saga: Saga): Generator<string> {
  const { order, shipments, cancels } = saga;
  const isCancelled = saga.remains.job.state === 'cancelled';
  if (isCancelled && cancels.length === 0) yield 'cancelled without a decision';

  const calls = [...saga.account(...STEPS).asked.values()];
  for (const acceptedAt of acceptances(saga)) {
    // One step may have begun before the cancel, and reach its provider after it.
    if (!isCancelled || calls.filter((time) => time > acceptedAt).length > 1)
      yield 'revived after a cancel';
  }

  const returnAt = order.isRecallable ? Infinity : Math.min(...shipments.landed.values());
  const isAlone = (acceptedAt: number): boolean =>
    cancels.filter((time) => time <= acceptedAt).length === 1;
  for (const { time, acceptedAt } of saga.requests('cancel', 'skip')) {
    if (time > returnAt && acceptedAt && isAlone(acceptedAt))
      yield 'cancelled past the point of no return';
  }
}

/** When an operator or a caller was told that the order is cancelled. */
function acceptances(saga: Saga): number[] {
  const answers = saga
    .all(Kind.OrderAnswered)
    .filter(
      ({ value, time }) =>
        FINAL_STATES[value] === 'cancelled' && !saga.failovers.mayHaveUndone(time),
    );
  return [
    ...saga.requests(...CANCELS).flatMap(({ acceptedAt }) => acceptedAt ?? []),
    ...answers.map(({ time }) => time),
  ];
}
