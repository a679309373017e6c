import { Injectable } from '@nestjs/common';
import { StreamHandler } from '../../../../libs/redis-messaging/src/nest/decorators.js';
import { Kind, LedgerWriter } from '../../ledger.js';
import { GROUP, type Reminder, STREAM } from './plan.js';

@Injectable()
export class Mailer {
  constructor(private readonly ledger: LedgerWriter) {}

  // Enough slots that it reads in bulk, outside a script.
  @StreamHandler(STREAM, { group: GROUP, concurrency: 64 })
  mail({ message }: Reminder): void {
    this.ledger.write(Kind.ReminderRan, { message });
  }
}
