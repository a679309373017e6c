import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { RetryLaterError } from '../../../../libs/redis-messaging/src/consumer/execute/outcome.js';
import { UnrecoverableError } from '../../../../libs/redis-messaging/src/errors.js';
import type {
  MessageContext,
  StepOptions,
} from '../../../../libs/redis-messaging/src/workflow/message-context.js';
import type { Assignment } from '../../app/protocol.js';
import { Kind, type LedgerRecord } from '../../ledger.js';
import type { Board } from './board.js';
import type { Operator } from './operator.js';
import { Packed } from './packed.js';
import {
  type Change,
  firstNameOf,
  isPackedInTime,
  type Order,
  type Part,
  PARTS,
  PICKING,
  SLOTS,
  type StepName,
} from './plan.js';
import { type Provider, STEP_TIMEOUT } from './provider.js';
import type { Recorder } from './recorder.js';
import type { Situation } from './situations.js';

export interface Services {
  readonly provider: Provider;
  readonly operator: Operator;
  readonly board: Board;
  readonly recorder: Recorder;
  readonly assignment: Assignment;
}

const PACKING_TIMEOUT = 300;
const LINGER = 500;
/** Long enough for a skip to find the order waiting. */
const OWN_RETRIES = { retries: 1, backoff: 300 };

function codeOf(error: unknown): unknown {
  return (error as { code?: unknown }).code;
}

/** One run of an order's handler, as this worker's release has it. */
export class OrderRun {
  private readonly token: string = randomUUID();
  private readonly hazard: Order['hazard'] | undefined;

  constructor(
    private readonly order: Order,
    private readonly ctx: MessageContext,
    private readonly services: Services,
  ) {
    const { board, assignment } = services;
    this.hazard = board.isOngoing(`bad-release-${assignment.slot}`) ? order.hazard : undefined;
  }

  async fulfil(): Promise<number> {
    this.watchForChanges();
    if (this.has('add')) await this.step('screen');
    this.noteVersion(await this.pay());
    this.holdForRollback();
    if (!this.has('remove')) await this.step('reserve');
    if (this.hazard === 'bug') {
      this.note(Kind.OrderFailing);
      throw new TypeError("Cannot read properties of undefined (reading 'address')");
    }
    await this.rest();
    await this.pick();
    await this.awaitPacking();
    await this.label();
    await this.ship();
    return this.order.message;
  }

  /** Each version makes all three changes, or takes them back. An unguarded release makes one, whatever the version. */
  private has(change: Change): boolean {
    return (this.ctx.version % 2 === 0) !== (this.hazard === change);
  }

  /** Resolves to the time of the payment. */
  private async pay(): Promise<number> {
    const { order, ctx } = this;
    const { board, provider } = this.services;
    const step = this.has('rename') ? 'payment' : 'charge';
    const options = { ...this.undoOf(step), ...this.limitsOf(step) };
    if (!order.hasFallback) return this.step(step, options);

    // The first provider is back as soon as the second is asked, so it would charge any later run that called it.
    const isBack = board.isSettled(order, 'fallback');
    try {
      return await (isBack
        ? this.step(step, options)
        : ctx.step<number>(step, (key) => provider.refuse({ order, step, key }), options));
    } catch (error) {
      if (codeOf(error) !== 'STEP_FAILED') throw error;
      return this.step('fallback', this.undoOf('fallback'), () => {
        board.settle(order, 'fallback', 'asked');
        this.met('paid through the fallback');
      });
    }
  }

  private async rest(): Promise<void> {
    this.note(Kind.SleepBegan, { value: this.ctx.version });
    await this.ctx.sleep('rest', this.order.sleep);
    this.note(Kind.SleepEnded);
  }

  private async pick(): Promise<void> {
    const { order, ctx } = this;
    const [box, ...items] = SLOTS.map((slot): Part => ({ message: order.message, slot, order }));
    const results = [await ctx.child('box', PARTS, box, { group: PICKING, ...this.undoOf('box') })];
    const options = { group: PICKING, ...this.undoOf('items') };
    for (const item of await ctx.children('items', PARTS, items, options)) {
      if (item.status === 'rejected') throw item.reason;
      results.push(item.value);
    }
    if (SLOTS.some((slot) => results[slot] !== `${order.message}.${slot}`))
      this.note(Kind.WrongOutcome);
  }

  private async awaitPacking(): Promise<void> {
    const { order, ctx } = this;
    // No timeout may make up for a wake-up that was lost.
    const timeout = isPackedInTime(order) ? '1h' : PACKING_TIMEOUT;
    const parcel = await ctx.waitFor('packed', Packed.for(order.message), { timeout });
    if (parcel === undefined && order.signal === 'never') return this.cancel('Never packed.');
    if (parcel === undefined) this.reject('Not packed in time.');
    if (parcel !== order.message || order.signal === 'never') this.note(Kind.WrongOutcome);
  }

  /**
   * Tests the fence. A worker that freezes after "label" goes on to ship when it thaws, while the
   * run that has taken over gives up and refunds.
   */
  private async label(): Promise<void> {
    const { order, ctx, token } = this;
    const labelledBy = await ctx.step(
      'label',
      (key, context) =>
        this.services.provider.act({ order, step: 'label', key }, context).then(() => token),
      this.undoOf('label'),
    );
    if (!order.lingers) return;
    if (labelledBy !== token) this.reject('Another run has labelled it.');
    await sleep(LINGER);
  }

  private async ship(): Promise<void> {
    const { order, ctx } = this;
    const options = { ...(order.isRecallable && this.undoOf('ship')), ...this.limitsOf('ship') };
    try {
      await this.step('ship', options, (attempt) => {
        if (order.interruption?.from === 'shipping' && attempt === 1)
          void this.services.operator.interrupt(order, ctx.id);
      });
    } catch (error) {
      if (!order.givesUp || codeOf(error) !== 'STEP_FAILED') throw error;
      if (order.flaw?.step === 'ship' && order.flaw.failure === 'times-out')
        this.met('ctx.cancel after a timeout');
      return this.cancel('The carrier did not answer.');
    }
  }

  /** Calls a provider, and resolves to the time at which it answered. */
  private step(
    step: StepName,
    options: StepOptions<unknown> = this.undoOf(step),
    onCall?: (attempt: number) => void,
  ): Promise<number> {
    const { order } = this;
    return this.ctx.step(
      step,
      async (key, context) => {
        onCall?.(context.attempt);
        if (options.retries && context.attempt > 1) this.met('a step used its own retries');
        await this.services.provider.act({ order, step, key }, context);
        return Date.now();
      },
      options,
    );
  }

  private undoOf(step: StepName): StepOptions<unknown> {
    return {
      undo: (_result, key) => this.services.provider.undo({ order: this.order, step, key }),
    };
  }

  private limitsOf(step: StepName): StepOptions<unknown> {
    const { flaw, hasOwnRetries } = this.order;
    const timesOut = flaw?.step === firstNameOf(step) && flaw.failure === 'times-out';
    return { ...(hasOwnRetries && OWN_RETRIES), ...(timesOut && { timeout: STEP_TIMEOUT }) };
  }

  private cancel(reason: string): Promise<never> {
    this.note(Kind.OrderCancelling);
    this.met('ctx.cancel');
    return this.ctx.cancel(reason);
  }

  private reject(reason: string): never {
    this.note(Kind.OrderRejecting);
    throw new UnrecoverableError(reason);
  }

  private watchForChanges(): void {
    const { order, ctx, hazard } = this;
    this.note(Kind.OrderRan, { group: Number(hazard !== undefined && hazard !== 'bug') });
    ctx.signal.addEventListener('abort', () => {
      if (codeOf(ctx.signal.reason) !== 'STEPS_CHANGED') return;
      this.note(Kind.StepsChanged);
      if (order.hazard !== 'bug')
        this.met(`unguarded ${order.hazard}, ${hazard ? 'forward' : 'back'}`);
    });
  }

  private noteVersion(paidAt: number): void {
    const { version, deployedAt } = this.services.assignment.release;
    if (this.ctx.version > version) this.note(Kind.WrongOutcome);
    else if (this.ctx.version < version) this.met('guarded change, old order');
    else if (paidAt < deployedAt) this.met('guarded change, outlived a rollback');
    else if (version > 1) this.met('guarded change, new order');
  }

  /** Makes sure that some orders of a new version are unfinished when the last worker that has it goes. */
  private holdForRollback(): void {
    const { order, ctx } = this;
    if (
      !order.lingers ||
      order.interruption ||
      ctx.version !== this.services.assignment.release.version
    )
      return;
    if (!this.services.board.isOngoing(`canary-${ctx.version}`)) return;
    this.met('guarded change, held on a canary');
    throw new RetryLaterError(LINGER);
  }

  private note(kind: Kind, fields?: Partial<LedgerRecord>): void {
    this.services.recorder.note(kind, this.order, fields);
  }

  private met(situation: Situation): void {
    this.services.recorder.met(situation, this.order);
  }
}
