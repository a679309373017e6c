import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { RedisMessagingAdmin } from '../../../../libs/redis-messaging/src/admin/redis-messaging-admin.js';
import { BatchMember } from '../../../../libs/redis-messaging/src/workflow/batch-member.js';
import { MessageContext } from '../../../../libs/redis-messaging/src/workflow/message-context.js';
import { RetryLaterError } from '../../../../libs/redis-messaging/src/consumer/execute/outcome.js';
import {
  DeadLetterHandler,
  StreamBatchHandler,
  StreamHandler,
} from '../../../../libs/redis-messaging/src/nest/decorators.js';
import { DeadLetter } from '../../../../libs/redis-messaging/src/wire/presented-letter.js';
import { Kind, LedgerWriter, packId } from '../../ledger.js';
import { HANDLER_TIMEOUT, LEASE } from '../../timings.js';
import { BOOKKEEPING, CHARGING, GROUPS, isDoomed, type Payment, STREAM } from './plan.js';

const OPTIONS = { retries: 3, backoff: 100, timeout: HANDLER_TIMEOUT, concurrency: 16 };
const FAILURE = new Error('The payment was made to fail.');

function fails(payment: Payment, { attempt }: MessageContext): boolean {
  return isDoomed(payment) || (payment.nature === 'flaky' && attempt === 1);
}

@Injectable()
export class PaymentHandlers {
  constructor(
    private readonly ledger: LedgerWriter,
    admin: RedisMessagingAdmin,
  ) {
    admin.events$.subscribe((event) => {
      if (event.type !== 'expired') return;
      const group = GROUPS.findIndex((name) => name === event.group);
      ledger.write(Kind.PaymentExpired, { group, value: packId(event.id) });
    });
  }

  @StreamHandler(STREAM, { group: GROUPS[CHARGING], ...OPTIONS })
  async charge(payment: Payment, ctx: MessageContext): Promise<void> {
    const { message, way } = payment;
    const note = (kind: Kind, value?: number): void =>
      this.ledger.write(kind, { group: CHARGING, message, attempt: ctx.attempt, value });
    note(Kind.PaymentBegan);
    // These come back long after their `ttl`, and must then not run.
    if (way === 'expiring' && message % 2 === 0) throw new RetryLaterError(LEASE);

    const result = await ctx.step('charge', async (key) => {
      const receipt = parseInt(key.slice(0, 12), 16);
      note(Kind.StepRan, receipt);
      await sleep(message % 20);
      return receipt;
    });
    note(Kind.StepResolved, result);
    // Time for a fault to strike between the step and the acknowledgement.
    await sleep(message % 50);
    if (fails(payment, ctx)) throw FAILURE;
    if (!ctx.signal.aborted) note(Kind.PaymentDone);
  }

  @StreamBatchHandler(STREAM, { group: GROUPS[BOOKKEEPING], size: 20, wait: 100, ...OPTIONS })
  async book(members: BatchMember<Payment>[]): Promise<void> {
    const note = (kind: Kind, { message }: Payment, { attempt }: MessageContext): void =>
      this.ledger.write(kind, { group: BOOKKEEPING, message, attempt });
    for (const { payload, ctx } of members) note(Kind.PaymentBegan, payload, ctx);
    await sleep(10);
    if (members.some(({ payload }) => payload.nature === 'spoiler')) throw FAILURE;
    for (const { payload, ctx, fail } of members) {
      if (fails(payload, ctx)) fail(FAILURE);
      else if (!ctx.signal.aborted) note(Kind.PaymentDone, payload, ctx);
    }
  }

  @DeadLetterHandler(STREAM, { group: GROUPS[CHARGING], ...OPTIONS })
  async refund({ id, payload }: DeadLetter<Payment>, ctx: MessageContext): Promise<void> {
    await sleep(50);
    if (payload.message % 2 === 0 && ctx.attempt === 1) throw FAILURE;
    if (ctx.signal.aborted) return;
    this.ledger.write(Kind.LetterHandled, { message: payload.message, value: packId(id) });
  }
}
