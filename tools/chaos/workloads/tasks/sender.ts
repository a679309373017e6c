import { Injectable } from '@nestjs/common';
import { SendError } from '../../../../libs/redis-messaging/src/errors.js';
import { RedisQueues } from '../../../../libs/redis-messaging/src/queues/redis-queues.js';
import { RedisStreams } from '../../../../libs/redis-messaging/src/streams/redis-streams.js';
import { Pacer } from '../../app/pacer.js';
import { Assignment } from '../../app/protocol.js';
import { Kind, LedgerWriter } from '../../ledger.js';
import { ORDERED, ORDERED_STREAM, QUEUE, QUEUED, taskOf } from './plan.js';

/** Odd, so that two producers take turns. */
const MESSAGES_PER_TASK = 11;

@Injectable()
export class TaskSender {
  constructor(
    private readonly ledger: LedgerWriter,
    streams: RedisStreams,
    queues: RedisQueues,
    { seed }: Assignment,
    pacer: Pacer,
  ) {
    pacer.senders.push(async (message) => {
      if (message % MESSAGES_PER_TASK !== 0) return;
      const task = taskOf(seed, message);
      await Promise.all([
        this.note(ORDERED, message, streams.add(ORDERED_STREAM, task, { key: task.key })),
        this.note(QUEUED, message, queues.push(QUEUE, task)),
      ]);
    });
  }

  private async note(group: number, message: number, write: Promise<unknown>): Promise<void> {
    try {
      await write;
      this.ledger.write(Kind.TaskAccepted, { group, message });
    } catch (error) {
      if (!(error instanceof SendError)) throw error;
      if (error.outcome === 'not-sent') this.ledger.write(Kind.TaskNotSent, { group, message });
    }
  }
}
