import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { MessageContext } from '../../../../libs/redis-messaging/src/consumer/execute/message-context.js';
import {
  QueueHandler,
  StreamHandler,
} from '../../../../libs/redis-messaging/src/nest/decorators.js';
import { Kind, LedgerWriter, packId } from '../../ledger.js';
import { HANDLER_TIMEOUT } from '../../timings.js';
import { LANES, ORDERED, ORDERED_STREAM, QUEUE, QUEUED, type Task } from './plan.js';

const OPTIONS = { retries: 3, backoff: 100, timeout: HANDLER_TIMEOUT, concurrency: 16 };

@Injectable()
export class TaskHandlers {
  constructor(private readonly ledger: LedgerWriter) {}

  @StreamHandler(ORDERED_STREAM, { group: LANES[ORDERED].groups[0], ordered: true, ...OPTIONS })
  post(task: Task, ctx: MessageContext): Promise<void> {
    return this.run(ORDERED, task, ctx);
  }

  @QueueHandler(QUEUE, OPTIONS)
  mail(task: Task, ctx: MessageContext): Promise<void> {
    return this.run(QUEUED, task, ctx);
  }

  private async run(group: number, { message, nature }: Task, ctx: MessageContext): Promise<void> {
    const fields = { group, message, attempt: ctx.attempt, value: packId(ctx.id) };
    this.ledger.write(Kind.TaskBegan, fields);
    await sleep(2 + (message % 30));
    const fails = nature === 'hopeless' || (nature === 'flaky' && ctx.attempt === 1);
    this.ledger.write(fails || ctx.signal.aborted ? Kind.TaskStopped : Kind.TaskDone, fields);
    if (fails) throw new Error('The task was made to fail.');
  }
}
