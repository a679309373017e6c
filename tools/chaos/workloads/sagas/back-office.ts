import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { RedisMessagingAdmin } from '../../../../libs/redis-messaging/src/admin/redis-messaging-admin.js';
import { MessageContext } from '../../../../libs/redis-messaging/src/workflow/message-context.js';
import {
  DeadLetterHandler,
  StreamHandler,
} from '../../../../libs/redis-messaging/src/nest/decorators.js';
import { RedisStreams } from '../../../../libs/redis-messaging/src/streams/redis-streams.js';
import { DeadLetter } from '../../../../libs/redis-messaging/src/wire/presented-letter.js';
import { Kind, LedgerWriter, packId } from '../../ledger.js';
import { WAIT_TIMEOUT_MS } from '../../timings.js';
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
import { Repairs } from './repairs.js';

const OPTIONS = { backoff: 50, timeout: WAIT_TIMEOUT_MS, concurrency: 32 };
/** For a handler that writes to Redis, and so must outlast an outage. */
const PERSISTENT = { ...OPTIONS, retries: 50 };
const FAILURE = new Error('The part was made to fail.');

/** What an order waits for: its children, its signal and its redrive. Workers do these, so a crash loses none. */
@Injectable()
export class BackOffice {
  constructor(
    private readonly streams: RedisStreams,
    private readonly admin: RedisMessagingAdmin,
    private readonly repairs: Repairs,
    private readonly ledger: LedgerWriter,
  ) {}

  @StreamHandler(PARTS, { group: PICKING, retries: 1, ...OPTIONS })
  async pick({ message, slot, order }: Part): Promise<string> {
    await sleep((message * slot) % 50);
    // The last item succeeds beside those that fail.
    if (order.flaw === stepOf(slot) && slot < 3 && this.repairs.isFlawed(order)) throw FAILURE;
    this.ledger.write(Kind.PartPicked, { message, group: slot });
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
    const { message, signal, isRedriven } = letter.payload;
    const bits = STEPS.map((step, index) => (letter.notUndone.includes(step) ? 1 << index : 0));
    const group = bits.reduce((all, bit) => all | bit);
    this.ledger.write(Kind.OrderLetterRead, { message, group, value: packId(letter.id) });
    if (!isRedriven || !this.repairs.mend(letter.payload, letter.id)) return;

    if (signal === 'late') await this.streams.signal(Packed.for(message), message);
    this.ledger.write(Kind.OrderRedriving, { message });
    await this.admin.redrive(STREAM, { ids: [letter.id] });
  }
}
