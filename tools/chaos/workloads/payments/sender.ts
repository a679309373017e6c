import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { RedisMessagingError, SendError } from '../../../../libs/redis-messaging/src/errors.js';
import { RedisStreams } from '../../../../libs/redis-messaging/src/streams/redis-streams.js';
import { Pacer } from '../../app/pacer.js';
import { Assignment } from '../../app/protocol.js';
import { Kind, LedgerWriter, packId } from '../../ledger.js';
import { type Payment, paymentOf, STREAM } from './plan.js';

const MESSAGES_PER_PAYMENT = 10;

@Injectable()
export class PaymentSender {
  constructor(
    private readonly streams: RedisStreams,
    private readonly ledger: LedgerWriter,
    { seed }: Assignment,
    pacer: Pacer,
  ) {
    pacer.senders.push(async (message) => {
      const turn = message % MESSAGES_PER_PAYMENT;
      const payment = paymentOf(seed, Math.floor(message / MESSAGES_PER_PAYMENT));
      // Neighbouring numbers belong to different producers, so the copies race.
      if (turn < (payment.way === 'deduped' ? 3 : 1)) await this.send(payment);
    });
  }

  private async send(payment: Payment): Promise<void> {
    const { message, way } = payment;
    this.ledger.write(Kind.PaymentSending, { message });
    try {
      if (way === 'scheduled' || way === 'cancelled') await this.schedule(payment);
      else await this.add(payment);
    } catch (error) {
      if (!(error instanceof SendError)) throw error;
      if (error.outcome === 'not-sent') this.ledger.write(Kind.PaymentNotSent, { message });
    }
  }

  private async add(payment: Payment): Promise<void> {
    const { message, way, wait } = payment;
    const id = await this.streams.add(STREAM, payment, {
      dedupeKey: way === 'deduped' ? message : undefined,
      ttl: way === 'expiring' ? wait : undefined,
    });
    this.ledger.write(Kind.PaymentAdded, { message, value: packId(id) });
  }

  private async schedule(payment: Payment): Promise<void> {
    const { message, way, wait } = payment;
    const id = await this.streams.schedule(STREAM, payment, { delay: wait });
    this.ledger.write(Kind.PaymentScheduled, { message });
    if (way !== 'cancelled') return;

    // Half are cancelled just as they fall due.
    await sleep(message % 2 === 0 ? 0 : Math.max(0, wait - 10));
    this.ledger.write(Kind.Cancelling, { message });
    try {
      const value = Number(await this.streams.cancel(STREAM, id));
      this.ledger.write(Kind.CancelResolved, { message, value });
    } catch (error) {
      if (!(error instanceof RedisMessagingError)) throw error;
    }
  }
}
