import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import type pg from 'pg';
import { RedisMessagingError } from '../../../../libs/redis-messaging/src/errors.js';
import { Outbox } from '../../../../libs/redis-messaging/src/postgres/index.js';
import { RedisStreams } from '../../../../libs/redis-messaging/src/streams/redis-streams.js';
import { Pacer } from '../../app/pacer.js';
import { Assignment } from '../../app/protocol.js';
import { Transactions } from '../../app/transactions.js';
import { Kind, LedgerWriter } from '../../ledger.js';
import {
  GROUP,
  type Invoice,
  MESSAGES_PER_SALE,
  type Sale,
  saleOf,
  STREAM,
  TILLS,
  wayOf,
} from './plan.js';

interface Till {
  lastSale: Promise<Kind | void>;
  /** Names a run of sales of which each had ended before the next began. */
  series: string;
}

/** Writes each invoice and its message in one transaction, once, whatever the outcome. */
@Injectable()
export class InvoiceSender {
  private readonly seed: number;

  constructor(
    private readonly streams: RedisStreams,
    private readonly outbox: Outbox,
    private readonly transactions: Transactions,
    private readonly ledger: LedgerWriter,
    { seed }: Assignment,
    pacer: Pacer,
  ) {
    this.seed = seed;
    const tills: Till[] = Array.from({ length: TILLS }, () => ({
      lastSale: Promise.resolve(),
      series: randomUUID(),
    }));
    pacer.senders.push(async (message) => {
      if (message % MESSAGES_PER_SALE !== 0) return;
      const sale = saleOf(seed, message);
      const till = tills[sale.till]!;
      const outcome = await (till.lastSale = till.lastSale.then(() => this.sell(sale, till)));
      if (outcome === Kind.InvoiceCommitted)
        await Promise.all(sale.invoices.map((invoice) => this.followUp(invoice)));
    });
  }

  /** A sale that could not begin waits for Postgres, so that an outage doesn't thin the load. */
  private async sell(sale: Sale, till: Till): Promise<Kind> {
    let outcome: Kind | undefined;
    while ((outcome = await this.attempt(sale, till.series)) === undefined) await sleep(100);
    // Such a commit may still be under way when the next sale begins.
    if (outcome === Kind.InvoiceInDoubt) till.series = randomUUID();
    for (const message of sale.invoices) this.ledger.write(outcome, { message });
    return outcome;
  }

  private send(tx: pg.PoolClient, message: number): Promise<unknown> {
    return wayOf(this.seed, message) === 'added'
      ? this.outbox.add<Invoice>(tx, STREAM, { message })
      : this.outbox.submit<Invoice>(tx, STREAM, { message }, { group: GROUP, id: message });
  }

  /** It races with the relay. A call that fails in an outage is not made again. */
  private async followUp(message: number): Promise<void> {
    const way = wayOf(this.seed, message);
    if (way === 'added' || way === 'submitted') return;
    if (way === 'repeated' || message % 2 === 0) {
      await this.transactions
        .run((tx) => this.send(tx, message))
        .then(
          () => this.ledger.write(Kind.InvoiceRepeated, { message }),
          () => undefined,
        );
    }
    if (way !== 'cancelled') return;
    this.ledger.write(Kind.InvoiceCancelling, { message });
    try {
      const value = Number(await this.streams.job(STREAM, message).cancel());
      this.ledger.write(Kind.InvoiceCancelResolved, { message, value });
    } catch (error) {
      if (!(error instanceof RedisMessagingError)) throw error;
    }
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
        await Promise.all(invoices.map((message) => this.send(tx, message)));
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
