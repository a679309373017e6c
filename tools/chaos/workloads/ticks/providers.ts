import { Injectable, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { Kind, LedgerWriter, packId } from '../../ledger.js';
import { MessageContext, RedisStreams, Repeat, SendError, type Tick } from '../../library.js';
import { HANDLER_TIMEOUT } from '../../timings.js';
import { EVERY, REPEAT, STREAM } from './plan.js';

@Injectable()
export class Pulse {
  constructor(private readonly ledger: LedgerWriter) {}

  @Repeat(REPEAT, { every: EVERY, timeout: HANDLER_TIMEOUT })
  beat({ dueAt }: Tick, ctx: MessageContext): void {
    this.ledger.write(Kind.TickRan, { message: dueAt.getTime() % 2 ** 32, value: packId(ctx.id) });
  }
}

/** Makes the repeat at each boot, and cancels it at each shutdown, so that none outlasts the producers. */
@Injectable()
export class Subscriber implements OnApplicationBootstrap, OnModuleDestroy {
  constructor(private readonly streams: RedisStreams) {}

  async onApplicationBootstrap(): Promise<void> {
    try {
      // The expiry tells the audit which tick an entry is.
      await this.streams.repeat(STREAM, {}, { name: REPEAT, every: EVERY, ttl: '1h' });
    } catch (error) {
      if (!(error instanceof SendError)) throw error;
    }
  }

  async onModuleDestroy(): Promise<void> {
    // This fails only during a fault, and the last producers end after those.
    await this.streams.cancelRepeat(STREAM, REPEAT).catch(() => undefined);
  }
}
