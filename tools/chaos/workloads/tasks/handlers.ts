import { Injectable } from '@nestjs/common';
import { MessageContext } from '../../../../libs/redis-messaging/src/workflow/message-context.js';
import {
  QueueHandler,
  StreamHandler,
} from '../../../../libs/redis-messaging/src/nest/decorators.js';
import { Orders } from '../../app/orders.js';
import { LedgerWriter } from '../../ledger.js';
import { HANDLER_TIMEOUT } from '../../timings.js';
import { LANES, ORDERED, ORDERED_STREAM, QUEUE, QUEUED, type Task } from './plan.js';
import { runTask } from './recording.js';

const OPTIONS = { retries: 3, backoff: 100, timeout: HANDLER_TIMEOUT, concurrency: 16 };

@Injectable()
export class TaskHandlers {
  constructor(
    private readonly ledger: LedgerWriter,
    private readonly orders: Orders,
  ) {}

  @StreamHandler(ORDERED_STREAM, { group: LANES[ORDERED].groups[0], ordered: true, ...OPTIONS })
  post(task: Task, ctx: MessageContext): Promise<void> {
    const shortestMs = this.orders.lingering.has(task.message) ? HANDLER_TIMEOUT / 2 : undefined;
    return runTask(this.ledger, ORDERED, task, ctx, shortestMs);
  }

  @QueueHandler(QUEUE, OPTIONS)
  mail(task: Task, ctx: MessageContext): Promise<void> {
    return runTask(this.ledger, QUEUED, task, ctx);
  }
}
