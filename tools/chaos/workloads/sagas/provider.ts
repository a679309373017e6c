import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { UnrecoverableError } from '../../../../libs/redis-messaging/src/errors.js';
import type { StepContext } from '../../../../libs/redis-messaging/src/workflow/message-context.js';
import { Kind } from '../../ledger.js';
import { Board } from './board.js';
import { type Failure, firstNameOf, type Order, type StepName, STEPS } from './plan.js';
import { Recorder } from './recorder.js';

export const STEP_TIMEOUT = 150;
export const OUTAGE = 'The provider is down.';
/** The steps that an outage strikes. They come after the payment. */
const EXPOSED: readonly StepName[] = ['reserve', 'label', 'ship'];
const FAILURE = 'The provider was made to fail.';
/** Leaves time for a fault or a cancel on each side of an effect. */
const LATENCY = 15;

export interface Call {
  readonly order: Order;
  readonly step: StepName;
  readonly key: string;
}

/** Stands for the payment providers, the carrier and the rest. It records each call, and `Account` adds them up. */
@Injectable()
export class Provider {
  constructor(
    private readonly board: Board,
    private readonly recorder: Recorder,
  ) {}

  async act(call: Call, { attempt, signal }: StepContext): Promise<void> {
    const { order, step } = call;
    const failure = this.failureOf(call, attempt);
    this.note(Kind.EffectAsked, call);
    // On a busy machine any call can time out.
    signal.addEventListener('abort', () => {
      if ((signal.reason as { code?: string }).code === 'TIMEOUT')
        this.note(Kind.EffectFailed, call);
    });
    await sleep(LATENCY);
    if (EXPOSED.includes(step) && this.board.isOngoing('outage')) this.fail(call, OUTAGE);
    if (failure === 'refuses') this.fail(call);
    if (failure === 'declines') {
      this.recorder.note(Kind.OrderRejecting, order);
      throw new UnrecoverableError(FAILURE);
    }
    if (step === 'ship' && !this.board.settle(order, 'parcel', 'left')) this.fail(call);

    this.note(Kind.EffectLanded, call);
    await sleep(failure === 'times-out' ? STEP_TIMEOUT + LATENCY : LATENCY);
    if (!failure) return;
    this.recorder.met(
      `a step worked, then ${failure === 'times-out' ? 'timed out' : 'threw'}`,
      order,
    );
    // Otherwise it answers after its timeout.
    if (failure === 'throws-late' || !order.flaw!.isBrief) this.fail(call);
  }

  /** A call to a provider that is down. */
  async refuse(call: Call): Promise<never> {
    this.note(Kind.EffectAsked, call);
    await sleep(LATENCY);
    this.fail(call);
  }

  async undo(call: Call): Promise<void> {
    const { order, step } = call;
    const fails = order.undoFlaw === firstNameOf(step) && !this.board.isMended(order);
    await sleep(LATENCY);
    if (!fails || order.undoFailsLate) this.note(Kind.EffectVoided, call);
    await sleep(LATENCY);
    if (!fails) return;
    this.note(Kind.UndoFailed, call);
    throw new Error(FAILURE);
  }

  private failureOf({ order, step }: Call, attempt: number): Failure | undefined {
    const { flaw } = order;
    if (flaw?.step !== firstNameOf(step) || (flaw.isBrief && attempt > 1)) return undefined;
    return this.board.isMended(order) ? undefined : flaw.failure;
  }

  private fail(call: Call, message: string = FAILURE): never {
    this.note(Kind.EffectFailed, call);
    throw new Error(message);
  }

  private note(kind: Kind, { order, step, key }: Call): void {
    this.recorder.note(kind, order, {
      group: STEPS.indexOf(step),
      value: parseInt(key.slice(0, 12), 16),
    });
  }
}
