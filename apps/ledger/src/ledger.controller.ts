import {
  Body,
  Controller,
  Get,
  HttpCode,
  NotFoundException,
  Param,
  Post,
  StandardSchemaValidationPipe,
  UsePipes,
} from '@nestjs/common';
import { type JobState, RedisStreams } from 'nestjs-redis-messaging';
import { DataSource } from 'typeorm';
import { AcceptedTransfers, type TransferRequest, transferSchema } from './contract.js';
import { Account, Entry } from './entities.js';
import { Transfers } from './transfers.js';

@Controller()
export class LedgerController {
  constructor(
    private readonly transfers: Transfers,
    private readonly streams: RedisStreams,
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

  /** It is `'queued'` from the commit on, and known until a day after it has been posted. */
  @Get('transfers/:id')
  async status(@Param('id') id: string): Promise<{ id: string; state: JobState }> {
    const status = await this.streams.job(AcceptedTransfers, id).status();
    if (!status) throw new NotFoundException('There is no such recent transfer.');
    return { id, state: status.state };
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
