import { Injectable } from '@nestjs/common';
import { SendError } from '../../../../libs/redis-messaging/src/errors.js';
import { RedisStreams } from '../../../../libs/redis-messaging/src/streams/redis-streams.js';
import { Orders } from '../../app/orders.js';
import { Pacer } from '../../app/pacer.js';
import { Kind, LedgerWriter, packId } from '../../ledger.js';
import { type Payload, STREAM } from './plan.js';

/** Adds each message once, whatever its outcome. */
@Injectable()
export class Sender {
  constructor(
    private readonly streams: RedisStreams,
    private readonly ledger: LedgerWriter,
    private readonly orders: Orders,
    pacer: Pacer,
  ) {
    pacer.senders.push((message) => this.send(message));
  }

  private async send(message: number): Promise<void> {
    const payload: Payload = { message, isPoison: this.orders.take('poison') };
    try {
      const id = await this.streams.add(STREAM, payload);
      this.ledger.write(Kind.Accepted, { message, value: packId(id) });
      if (payload.isPoison) this.ledger.write(Kind.Obeyed);
    } catch (error) {
      if (!(error instanceof SendError)) throw error;
      this.ledger.write(error.outcome === 'not-sent' ? Kind.NotSent : Kind.Unknown, { message });
    }
  }
}
