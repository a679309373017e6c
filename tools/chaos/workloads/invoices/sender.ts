import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { RedisMessagingError } from '../../../../libs/redis-messaging/src/errors.js';
import { Outbox } from '../../../../libs/redis-messaging/src/postgres/index.js';
import { Pacer } from '../../app/pacer.js';
import { Assignment } from '../../app/protocol.js';
import { Transactions } from '../../app/transactions.js';
import { Kind, LedgerWriter } from '../../ledger.js';
import { type Invoice, MESSAGES_PER_SALE, type Sale, saleOf, STREAM, TILLS } from './plan.js';

interface Till {
  lastSale: Promise<void>;
  /** Names a run of sales of which each had ended before the next began. */
  series: string;
}

/** Writes each invoice and its message in one transaction, once, whatever the outcome. */
@Injectable()
export class InvoiceSender {
  constructor(
    private readonly outbox: Outbox,
    private readonly transactions: Transactions,
    private readonly ledger: LedgerWriter,
    { seed }: Assignment,
    pacer: Pacer,
  ) {
    const tills: Till[] = Array.from({ length: TILLS }, () => ({
      lastSale: Promise.resolve(),
      series: randomUUID(),
    }));
    pacer.senders.push(async (message) => {
      if (message % MESSAGES_PER_SALE !== 0) return;
      const sale = saleOf(seed, message);
      const till = tills[sale.till]!;
      await (till.lastSale = till.lastSale.then(() => this.sell(sale, till)));
    });
  }

  /** A sale that could not begin waits for Postgres, so that an outage doesn't thin the load. */
  private async sell(sale: Sale, till: Till): Promise<void> {
    let outcome: Kind | undefined;
    while ((outcome = await this.attempt(sale, till.series)) === undefined) await sleep(100);
    // Such a commit may still be under way when the next sale begins.
    if (outcome === Kind.InvoiceInDoubt) till.series = randomUUID();
    for (const message of sale.invoices) this.ledger.write(outcome, { message });
  }

  private async attempt(
    { invoices, lingers, rollsBack }: Sale,
    series: string,
  ): Promise<Kind | undefined> {
    let outcome: Kind | undefined;
    try {
      await this.transactions.run(async (tx) => {
        outcome = Kind.InvoiceRolledBack;
        await tx.query('INSERT INTO invoices SELECT unnest($1::int[]), $2', [invoices, series]);
        await Promise.all(
          invoices.map((message) => this.outbox.add<Invoice>(tx, STREAM, { message })),
        );
        if (lingers > 0) await sleep(lingers);
        if (rollsBack) throw new Error('The sale was made to roll back.');
        outcome = Kind.InvoiceInDoubt;
      });
      return Kind.InvoiceCommitted;
    } catch (error) {
      // Only Postgres may fail a sale, since the outbox needs no Redis.
      if (error instanceof RedisMessagingError) throw error;
      return outcome;
    }
  }
}
