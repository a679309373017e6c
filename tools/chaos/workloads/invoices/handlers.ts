import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import type pg from 'pg';
import { MessageContext } from '../../../../libs/redis-messaging/src/workflow/message-context.js';
import { UnrecoverableError } from '../../../../libs/redis-messaging/src/errors.js';
import { StreamHandler } from '../../../../libs/redis-messaging/src/nest/decorators.js';
import { Inbox } from '../../../../libs/redis-messaging/src/postgres/index.js';
import { Assignment } from '../../app/protocol.js';
import { Transactions } from '../../app/transactions.js';
import { Kind, LedgerWriter } from '../../ledger.js';
import { HANDLER_TIMEOUT, WAIT_TIMEOUT_MS } from '../../timings.js';
import { GROUP, type Invoice, natureOf, STREAM } from './plan.js';

const BACKOFF = 250;
/** Enough to outlast an outage of Postgres, or a frozen worker's lock, so neither excuses a letter. */
const RETRIES = WAIT_TIMEOUT_MS / BACKOFF;

@Injectable()
export class InvoiceHandlers {
  constructor(
    private readonly inbox: Inbox,
    private readonly transactions: Transactions,
    private readonly ledger: LedgerWriter,
    private readonly assignment: Assignment,
  ) {}

  @StreamHandler(STREAM, {
    group: GROUP,
    retries: RETRIES,
    backoff: () => BACKOFF,
    timeout: HANDLER_TIMEOUT,
    concurrency: 4,
  })
  async handle({ message }: Invoice, ctx: MessageContext): Promise<void> {
    const nature = natureOf(this.assignment.seed, message);
    const trouble = ctx.attempt === 1 ? nature : undefined;
    const booking = await this.transactions.run(async (tx) => {
      const id = await this.inbox.once(tx, ctx, 'book', () => book(tx, message));
      if (nature === 'hopeless')
        throw new UnrecoverableError('The invoice was made to be refused.');
      if (trouble === 'fails-before-commit') throw new Error('The booking was made to roll back.');
      // An overrun's retry begins while this transaction is open. The rest give a fault time to strike.
      await sleep(trouble === 'overruns' ? HANDLER_TIMEOUT + 2 * BACKOFF : 10);
      return id;
    });
    this.ledger.write(Kind.InvoiceBooked, { message, value: booking });
    if (trouble === 'fails-after-commit') throw new Error('The run was made to fail.');
  }
}

async function book(tx: pg.PoolClient, invoice: number): Promise<number> {
  const text = 'INSERT INTO bookings (invoice) VALUES ($1) RETURNING id';
  return (await tx.query<{ id: number }>(text, [invoice])).rows[0]!.id;
}
