import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { Kind, LedgerWriter } from '../../ledger.js';
import { type Order, type StepName, STEPS } from './plan.js';
import { Repairs } from './repairs.js';

const FAILURE = new Error('The provider was made to fail.');

/** Stands for the payment provider and the carrier. It records each call, and `Account` adds them up. */
@Injectable()
export class Provider {
  constructor(
    private readonly repairs: Repairs,
    private readonly ledger: LedgerWriter,
  ) {}

  async act(order: Order, step: StepName, key: string): Promise<void> {
    const fails = order.flaw === step && this.repairs.isFlawed(order);
    // The library takes a step that throws and has no undo to have done nothing.
    const failsLate = order.failsLate && (step !== 'ship' || order.isRecallable);
    await this.call(fails, failsLate, () => this.note(Kind.EffectLanded, order, step, key));
  }

  async undo(order: Order, step: StepName, key: string): Promise<void> {
    const fails = order.undoFlaw === step && this.repairs.isFlawed(order);
    await this.call(fails, order.failsLate, () => this.note(Kind.EffectVoided, order, step, key));
  }

  /** Leaves time for a fault or a cancel on each side of the effect. */
  private async call(fails: boolean, failsLate: boolean, land: () => void): Promise<void> {
    await sleep(15);
    if (!fails || failsLate) land();
    await sleep(15);
    if (fails) throw FAILURE;
  }

  private note(kind: Kind, { message }: Order, step: StepName, key: string): void {
    const value = parseInt(key.slice(0, 12), 16);
    this.ledger.write(kind, { message, group: STEPS.indexOf(step), value });
  }
}
