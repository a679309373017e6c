import { Kind, packId } from '../../../ledger.js';
import { LEASE } from '../../../timings.js';
import { FINAL_STATES, SLOTS, stepOf } from '../plan.js';
import type { Saga } from '../saga.js';

/** How long faults, one after another, may keep an answer from a caller that could hear it. */
const ANSWER_SLACK = 5 * LEASE;

export function* checkWaits(saga: Saga): Generator<string> {
  const firstOf = (kind: Kind): number => saga.all(kind)[0]?.time ?? Infinity;
  if (firstOf(Kind.SleepEnded) < firstOf(Kind.SleepBegan) + saga.order.sleep - 1)
    yield 'woke early';
  if (saga.has(Kind.WrongOutcome)) yield 'a wrong signal, result or version';
  if (new Set(saga.all(Kind.SleepBegan).map(({ value }) => value)).size > 1)
    yield 'ctx.version changed';

  for (const slot of SLOTS) {
    const account = saga.account(stepOf(slot));
    const entries = saga.remains.parts.filter(
      ({ fields }) => (JSON.parse(fields._payload!) as { slot: number }).slot === slot,
    );
    // A step that was undone is forgotten, so each undo allows one more.
    if (entries.some(({ id }, earlier) => earlier > account.undosUntil(parseInt(id)))) {
      yield 'a child was submitted twice';
    }
    const wasPicked = saga.all(Kind.PartPicked).some(({ group }) => group === slot);
    if (saga.shipments.standing > 0 && !wasPicked) yield 'shipped without a child';
  }
}

export function* checkCaller(saga: Saga): Generator<string> {
  const [call] = saga.all(Kind.OrderSubmitted);
  const [answer] = saga.all(Kind.OrderAnswered);
  const { job, entries } = saga.remains;
  if (!call) return;
  if (call.value !== packId(entries[0]!.id)) yield 'a wrong id';

  // A process's last silence is its end.
  const waitedUntil = answer?.time ?? call.app.silences.at(-1)!.to;
  const waited = call.app.timeInTouch(Number(job.version), waitedUntil);
  if (waited > ANSWER_SLACK) yield 'a caller was left waiting';
  if (!answer) return;
  const told = FINAL_STATES[answer.value];
  if (!told) return yield 'a caller got an error and no answer';
  const wasReopened =
    told === 'failed' && saga.requests('redrive', 'cancel', 'discard with undo').length > 0;
  if (told !== job.state && !wasReopened && !saga.failovers.mayHaveUndone(answer.time)) {
    yield 'a caller got a wrong answer';
  }
}
