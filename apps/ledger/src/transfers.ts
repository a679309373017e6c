import { ConflictException, Injectable, UnprocessableEntityException } from '@nestjs/common';
import { Outbox } from 'nestjs-redis-messaging/postgres';
import { DataSource, type EntityManager, MoreThanOrEqual } from 'typeorm';
import { AcceptedTransfers, type TransferRequest } from './contract.js';
import { Account, Transfer } from './entities.js';

@Injectable()
export class Transfers {
  constructor(
    private readonly database: DataSource,
    private readonly outbox: Outbox,
  ) {}

  async accept(request: TransferRequest): Promise<void> {
    await this.database.transaction(async (tx) => {
      const isNew = await saveOnce(tx, request);
      if (!isNew) return;
      await this.outbox.submit(tx, AcceptedTransfers, request, {
        group: 'posting',
        id: request.id,
      });
      // If this throws, the rollback takes back the transfer and the message alike.
      await withdraw(tx, request);
    });
  }
}

/** The primary key decides, since two copies of a request can arrive together. */
async function saveOnce(tx: EntityManager, { id, from, to, amount }: Transfer): Promise<boolean> {
  const transfer = { id, from, to, amount };
  const insert = tx.createQueryBuilder().insert().into(Transfer).values(transfer);
  const { raw } = await insert.orIgnore().returning('id').execute();
  if (raw.length > 0) return true;
  if (await tx.existsBy(Transfer, transfer)) return false;
  throw new ConflictException(`The id "${id}" belongs to a different transfer.`);
}

/** One statement checks and subtracts, so two transfers can't spend the same money. */
async function withdraw(tx: EntityManager, { from, amount }: Transfer): Promise<void> {
  const covered = { id: from, balance: MoreThanOrEqual(amount) };
  const { affected } = await tx.decrement(Account, covered, 'balance', amount);
  if (!affected) throw new UnprocessableEntityException(`${from} can't cover ${amount} cents.`);
}
