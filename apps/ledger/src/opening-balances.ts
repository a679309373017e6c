import { Injectable, type OnModuleInit } from '@nestjs/common';
import { DataSource } from 'typeorm';
import { Account } from './entities.js';

const ACCOUNTS: Account[] = [
  { id: 'checking', balance: 10_000 },
  { id: 'savings', balance: 0 },
];

@Injectable()
export class OpeningBalances implements OnModuleInit {
  constructor(private readonly database: DataSource) {}

  /** Leaves existing accounts alone, so that a restart makes no money. */
  async onModuleInit(): Promise<void> {
    const insert = this.database.createQueryBuilder().insert().into(Account).values(ACCOUNTS);
    await insert.orIgnore().execute();
  }
}
