import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { RetryLaterError } from '../../../../libs/redis-messaging/src/consumer/execute/outcome.js';
import { UnrecoverableError } from '../../../../libs/redis-messaging/src/errors.js';
import { MessageContext } from '../../../../libs/redis-messaging/src/workflow/message-context.js';
import {
  DeadLetterHandler,
  StreamHandler,
} from '../../../../libs/redis-messaging/src/nest/decorators.js';
import { RedisStreams } from '../../../../libs/redis-messaging/src/streams/redis-streams.js';
import { DeadLetter } from '../../../../libs/redis-messaging/src/wire/presented-letter.js';
import { Kind, packId } from '../../ledger.js';
import { WAIT_TIMEOUT_MS } from '../../timings.js';
import { Board } from './board.js';
import { Operator } from './operator.js';
import { Packed } from './packed.js';
import {
  FULFILMENT,
  type Order,
  type Part,
  PARTS,
  PICKING,
  stepOf,
  STEPS,
  STREAM,
  WAREHOUSE,
} from './plan.js';
import { OUTAGE } from './provider.js';
import { Recorder } from './recorder.js';

const OPTIONS = { backoff: 50, timeout: WAIT_TIMEOUT_MS, concurrency: 32 };
/** For a handler that writes to Redis, and so must outlast an outage. */
const PERSISTENT = { ...OPTIONS, retries: 50 };
const FAILURE = 'The part was made to fail.';
const INCIDENT_POLL = 500;

/** What an order waits for: its children, its signal and its operator. Workers do these, so a crash loses none. */
@Injectable()
export class BackOffice {
  constructor(
    private readonly streams: RedisStreams,
    private readonly operator: Operator,
    private readonly board: Board,
    private readonly recorder: Recorder,
  ) {}

  @StreamHandler(PARTS, { group: PICKING, retries: 1, ...OPTIONS })
  async pick({ message, slot, order }: Part): Promise<string> {
    await sleep((message * slot) % 50);
    // The last item succeeds beside those that fail.
    if (order.flaw?.step === stepOf(slot) && slot < 3 && !this.board.isMended(order)) {
      const declines = order.flaw.failure === 'declines';
      this.recorder.note(declines ? Kind.OrderRejecting : Kind.OrderFailing, order);
      throw declines ? new UnrecoverableError(FAILURE) : new Error(FAILURE);
    }
    this.recorder.note(Kind.PartPicked, order, { group: slot });
    return `${message}.${slot}`;
  }

  @StreamHandler(STREAM, { group: WAREHOUSE, ...PERSISTENT })
  async pack({ message, signal }: Order, ctx: MessageContext): Promise<void> {
    if (signal !== 'after') return;
    await ctx.sleep('packing', 200 + ((message * 37) % 800));
    await this.streams.signal(Packed.for(message), message);
  }

  @DeadLetterHandler(STREAM, { group: FULFILMENT, ...PERSISTENT })
  async review(letter: DeadLetter<Order>): Promise<void> {
    const { id, payload: order, error, notUndone } = letter;
    const bits = STEPS.map((step, index) => (notUndone.includes(step) ? 1 << index : 0));
    const attempt = bits.reduce((all, bit) => all | bit);
    const group = Number(error.name === 'JobFailedError');
    this.recorder.note(Kind.OrderLetterRead, order, { attempt, group, value: packId(id) });

    const [isBug, isOutage] = [error.name === 'TypeError', error.message.includes(OUTAGE)];
    if (isBug) this.recorder.met('stopped by a bug', order);
    if (isOutage) this.recorder.met('stopped by an outage', order);
    const isRelease = isBug || error.message.includes('without reaching it');
    if (
      (isOutage && this.board.isOngoing('outage')) ||
      (isRelease && this.board.isOngoing('bad-release-0'))
    ) {
      throw new RetryLaterError(INCIDENT_POLL);
    }
    if (this.board.settle(order, 'letter', id)) await this.operator.remedy(letter);
  }
}
