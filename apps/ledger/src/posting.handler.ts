import { Injectable, Logger } from '@nestjs/common';
import { MessageContext, StreamHandler } from 'nestjs-redis-messaging';
import { Inbox } from 'nestjs-redis-messaging/postgres';
import { DataSource, type EntityManager } from 'typeorm';
import { AcceptedTransfers, type TransferRequest } from './contract.js';
import { Account, Entry, type Transfer } from './entities.js';

@Injectable()
export class PostingHandler {
  private readonly logger = new Logger('Posting');

  constructor(
    private readonly database: DataSource,
    private readonly inbox: Inbox,
  ) {}

  @StreamHandler(AcceptedTransfers, { group: 'posting' })
  async handle(transfer: TransferRequest, ctx: MessageContext): Promise<void> {
    this.logger.log(`Handling ${transfer.id}, attempt ${ctx.attempt}`);
    await this.database.transaction((tx) =>
      this.inbox.once(tx, ctx, 'post', () => this.post(tx, transfer)),
    );
    // The worst moment to fail: Postgres has the entries, and Redis has not been told.
    if (transfer.failOnce && ctx.attempt === 1) throw new Error('Failed after the commit');
  }

  private async post(tx: EntityManager, { id, from, to, amount }: Transfer): Promise<void> {
    this.logger.log(`Posting ${id}`);
    await tx.insert(Entry, [
      { transferId: id, account: from, amount: -amount },
      { transferId: id, account: to, amount },
    ]);
    await tx.increment(Account, { id: to }, 'balance', amount);
  }
}
