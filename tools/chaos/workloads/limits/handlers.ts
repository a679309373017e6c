import { Injectable } from '@nestjs/common';
import { MessageContext } from '../../../../libs/redis-messaging/src/workflow/message-context.js';
import { StreamHandler } from '../../../../libs/redis-messaging/src/nest/decorators.js';
import { LedgerWriter } from '../../ledger.js';
import { HANDLER_TIMEOUT } from '../../timings.js';
import { runTask } from '../tasks/recording.js';
import { type Call, GLOBAL_CONCURRENCY, LANE, LIMITED, PER_KEY } from './plan.js';

/** Longer than a take, so that runs overlap. */
const SHORTEST_RUN_MS = 15;

@Injectable()
export class CallHandlers {
  constructor(private readonly ledger: LedgerWriter) {}

  @StreamHandler(LANE.stream, {
    group: LANE.groups[0],
    // No worker can reach the group's limit alone.
    concurrency: GLOBAL_CONCURRENCY - 1,
    globalConcurrency: GLOBAL_CONCURRENCY,
    perKey: PER_KEY,
    priorities: true,
    retries: 3,
    backoff: 100,
    timeout: HANDLER_TIMEOUT,
  })
  call(call: Call, ctx: MessageContext): Promise<void> {
    return runTask(this.ledger, LIMITED, call, ctx, SHORTEST_RUN_MS);
  }
}
