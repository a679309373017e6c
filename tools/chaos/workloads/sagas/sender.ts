import { type BeforeApplicationShutdown, Injectable } from '@nestjs/common';
import type { RedisMessagingError } from '../../../../libs/redis-messaging/src/errors.js';
import type { Job } from '../../../../libs/redis-messaging/src/jobs/job.js';
import { RedisStreams } from '../../../../libs/redis-messaging/src/streams/redis-streams.js';
import { Pacer } from '../../app/pacer.js';
import { Assignment } from '../../app/protocol.js';
import { Kind, LedgerWriter, packId } from '../../ledger.js';
import { WAIT_TIMEOUT_MS } from '../../timings.js';
import { cameTrue } from '../../wait.js';
import { ignoreOutage, Operator } from './operator.js';
import { Packed } from './packed.js';
import { FINAL_STATES, FULFILMENT, type Order, orderOf, STREAM } from './plan.js';

const MESSAGES_PER_ORDER = 53;

/** Submits orders as jobs, cancels or skips some, and waits for the result of each. */
@Injectable()
export class OrderSender implements BeforeApplicationShutdown {
  private waiting = 0;

  constructor(
    private readonly streams: RedisStreams,
    private readonly operator: Operator,
    private readonly ledger: LedgerWriter,
    { seed }: Assignment,
    pacer: Pacer,
  ) {
    pacer.senders.push(async (message) => {
      if (message % MESSAGES_PER_ORDER !== 0) return;
      this.waiting++;
      await this.place(orderOf(seed, message / MESSAGES_PER_ORDER)).catch(ignoreOutage);
      this.waiting--;
    });
  }

  /** The last callers stay for their answers while the workers drain. */
  async beforeApplicationShutdown(): Promise<void> {
    await cameTrue(() => this.waiting === 0, 0.75 * WAIT_TIMEOUT_MS);
  }

  private async place(order: Order): Promise<void> {
    const { message, signal } = order;
    if (signal === 'before') await this.streams.signal(Packed.for(message), message);
    const job = await this.streams.submit(STREAM, order, { group: FULFILMENT });
    this.ledger.write(Kind.OrderSubmitted, { message, value: packId(job.id) });
    await Promise.all([this.awaitAnswer(order, job), this.interrupt(order, job)]);
  }

  private async awaitAnswer({ message }: Order, job: Job): Promise<void> {
    let state: (typeof FINAL_STATES)[number] | undefined = 'done';
    try {
      const result = await job.result({ timeout: '1h' });
      if (result !== message) this.ledger.write(Kind.WrongOutcome, { message });
    } catch (error) {
      const { code } = error as RedisMessagingError;
      if (code === 'SHUTDOWN') return;
      state = code === 'JOB_FAILED' ? 'failed' : code === 'JOB_CANCELLED' ? 'cancelled' : undefined;
      if (!state) console.error(`The caller of order ${message} got`, error);
    }
    this.ledger.write(Kind.OrderAnswered, {
      message,
      value: state ? FINAL_STATES.indexOf(state) : -1,
    });
  }

  private async interrupt(order: Order, job: Job): Promise<void> {
    if (order.interruption?.from === 'submit') await this.operator.interrupt(order, job.id);
  }
}
