import {
  Body,
  Controller,
  Get,
  HttpCode,
  Post,
  StandardSchemaValidationPipe,
  UsePipes,
} from '@nestjs/common';
import { DataSource } from 'typeorm';
import { type TransferRequest, transferSchema } from './contract.js';
import { Account, Entry } from './entities.js';
import { Transfers } from './transfers.js';

@Controller()
export class LedgerController {
  constructor(
    private readonly transfers: Transfers,
    private readonly database: DataSource,
  ) {}

  /** 202, because the money arrives only once the handler has run. */
  @Post('transfers')
  @HttpCode(202)
  @UsePipes(StandardSchemaValidationPipe)
  async transfer(
    @Body({ schema: transferSchema }) request: TransferRequest,
  ): Promise<{ id: string }> {
    await this.transfers.accept(request);
    return { id: request.id };
  }

  @Get('balances')
  async balances(): Promise<Record<string, number>> {
    const accounts = await this.database.manager.find(Account, { order: { id: 'ASC' } });
    return Object.fromEntries(accounts.map(({ id, balance }) => [id, balance]));
  }

  @Get('entries')
  latestEntries(): Promise<Entry[]> {
    return this.database.manager.find(Entry, { order: { id: 'DESC' }, take: 100 });
  }
}
