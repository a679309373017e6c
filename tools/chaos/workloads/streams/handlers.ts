import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { MessageContext } from '../../../../libs/redis-messaging/src/workflow/message-context.js';
import { RetryLaterError } from '../../../../libs/redis-messaging/src/consumer/execute/outcome.js';
import { UnrecoverableError } from '../../../../libs/redis-messaging/src/errors.js';
import { StreamHandler } from '../../../../libs/redis-messaging/src/nest/decorators.js';
import { Orders } from '../../app/orders.js';
import { Assignment, HANDLER_EXIT, type Order } from '../../app/protocol.js';
import { Kind, LedgerWriter, packId } from '../../ledger.js';
import { chance } from '../../random.js';
import { HANDLER_TIMEOUT } from '../../timings.js';
import { GROUPS, type Payload, RETRIES, STREAM } from './plan.js';

const OPTIONS = { retries: RETRIES, backoff: 100, timeout: HANDLER_TIMEOUT, concurrency: 32 };

type Nature = 'hopeless' | 'rejected' | 'postponed' | 'flaky' | 'slow' | 'quick';

function natureOf(draw: number): Nature {
  if (draw < 0.0005) return 'hopeless';
  if (draw < 0.001) return 'rejected';
  if (draw < 0.002) return 'postponed';
  if (draw < 0.007) return 'flaky';
  return draw < 0.05 ? 'slow' : 'quick';
}

/** Each run does what the seed or an order says, and records that before the library can know. */
@Injectable()
export class Handlers {
  constructor(
    private readonly assignment: Assignment,
    private readonly ledger: LedgerWriter,
    private readonly orders: Orders,
  ) {}

  @StreamHandler(STREAM, { group: GROUPS[0], ...OPTIONS })
  bill({ message, isPoison }: Payload, ctx: MessageContext): Promise<void> {
    return this.run(0, message, isPoison, ctx);
  }

  @StreamHandler(STREAM, { group: GROUPS[1], ...OPTIONS })
  ship({ message }: Payload, ctx: MessageContext): Promise<void> {
    return this.run(1, message, false, ctx);
  }

  private async run(
    group: number,
    message: number,
    kills: boolean,
    ctx: MessageContext,
  ): Promise<void> {
    const fields = { group, message, attempt: ctx.attempt, value: packId(ctx.id) };
    const note = (kind: Kind): void => this.ledger.write(kind, fields);
    const nature = natureOf(chance(this.assignment.seed, message, group));
    note(Kind.Began);

    if (kills || this.obeys('exit')) {
      note(Kind.Exiting);
      process.exit(HANDLER_EXIT);
    }
    if (this.obeys('hang')) {
      noteTimeout(ctx, note);
      return new Promise(() => undefined);
    }
    const isFlaking = nature === 'flaky' && ctx.attempt <= 1 + (message % RETRIES);
    if (nature === 'hopeless' || isFlaking || this.obeys('fail')) {
      note(Kind.Failed);
      throw new Error('The handler was made to fail.');
    }
    if (nature === 'rejected') {
      note(Kind.Rejected);
      throw new UnrecoverableError();
    }
    if (nature === 'postponed' && Date.now() - ctx.timestamp.getTime() < 500) {
      throw new RetryLaterError(100);
    }
    if (nature === 'slow') {
      noteTimeout(ctx, note);
      await sleep(message % 100);
      // A handler that gives up has not done its work, so its message must run again.
      if (ctx.signal.aborted) return;
    }
    note(Kind.Succeeded);
  }

  private obeys(action: Order['to']): boolean {
    if (!this.orders.take(action)) return false;
    this.ledger.write(Kind.Obeyed);
    return true;
  }
}

/** Of the reasons to abort a run, only a timeout may cost an attempt. */
function noteTimeout({ signal }: MessageContext, note: (kind: Kind) => void): void {
  signal.addEventListener('abort', () => {
    if ((signal.reason as { code: string }).code === 'HANDLER_TIMEOUT') note(Kind.Failed);
  });
}
