import { Injectable } from '@nestjs/common';
import { RedisQueues } from '../../../../libs/redis-messaging/src/queues/redis-queues.js';
import { RedisStreams } from '../../../../libs/redis-messaging/src/streams/redis-streams.js';
import { Pacer } from '../../app/pacer.js';
import { Assignment } from '../../app/protocol.js';
import { LedgerWriter } from '../../ledger.js';
import { ORDERED, ORDERED_STREAM, QUEUE, QUEUED, taskOf } from './plan.js';
import { noteWrite } from './recording.js';

/** Odd, so that two producers take turns. */
const MESSAGES_PER_TASK = 11;

@Injectable()
export class TaskSender {
  constructor(
    ledger: LedgerWriter,
    streams: RedisStreams,
    queues: RedisQueues,
    { seed }: Assignment,
    pacer: Pacer,
  ) {
    pacer.senders.push(async (message) => {
      if (message % MESSAGES_PER_TASK !== 0) return;
      const task = taskOf(seed, message);
      await Promise.all([
        noteWrite(ledger, ORDERED, message, streams.add(ORDERED_STREAM, task, { key: task.key })),
        noteWrite(ledger, QUEUED, message, queues.push(QUEUE, task)),
      ]);
    });
  }
}
