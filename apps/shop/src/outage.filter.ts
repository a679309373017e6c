import {
  type ArgumentsHost,
  Catch,
  HttpException,
  Inject,
  ServiceUnavailableException,
} from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import { RedisMessagingError } from 'nestjs-redis-messaging';
import { Database } from './database.js';

const OUTAGE_CODES = new Set(['SEND_FAILED', 'REDIS_UNAVAILABLE']);

/** Answers 503 in an outage, so that a client knows to try again. */
@Catch()
export class OutageFilter extends BaseExceptionFilter {
  @Inject() private readonly db!: Database;

  override catch(error: unknown, host: ArgumentsHost): void {
    const outage = new ServiceUnavailableException("The shop can't use Redis just now.");
    super.catch(this.isOutage(error) ? outage : error, host);
  }

  private isOutage(error: unknown): boolean {
    if (error instanceof RedisMessagingError) return OUTAGE_CODES.has(error.code);
    return !(error instanceof HttpException) && !this.db.isConnected;
  }
}
