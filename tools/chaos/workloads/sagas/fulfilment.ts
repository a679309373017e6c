import { Injectable } from '@nestjs/common';
import { StreamHandler } from '../../../../libs/redis-messaging/src/nest/decorators.js';
import { MessageContext } from '../../../../libs/redis-messaging/src/workflow/message-context.js';
import { Assignment } from '../../app/protocol.js';
import { WAIT_TIMEOUT_MS } from '../../timings.js';
import { Board } from './board.js';
import { Operator } from './operator.js';
import { OrderRun, type Services } from './order-run.js';
import { FULFILMENT, type Order, STREAM } from './plan.js';
import { Provider } from './provider.js';
import { Recorder } from './recorder.js';

/** A short timeout would stop a run as it thaws, and hide whether Redis refuses it. */
const OPTIONS = { retries: 2, backoff: 50, timeout: WAIT_TIMEOUT_MS, concurrency: 64 };
/** The first release sets none, as most handlers don't. */
const VERSION = process.env.RELEASE_VERSION === '1' ? undefined : process.env.RELEASE_VERSION;

@Injectable()
export class Fulfilment {
  private readonly services: Services;

  constructor(
    provider: Provider,
    operator: Operator,
    board: Board,
    recorder: Recorder,
    assignment: Assignment,
  ) {
    this.services = { provider, operator, board, recorder, assignment };
  }

  @StreamHandler(STREAM, { group: FULFILMENT, version: VERSION, ...OPTIONS })
  fulfil(order: Order, ctx: MessageContext): Promise<number> {
    return new OrderRun(order, ctx, this.services).fulfil();
  }
}
