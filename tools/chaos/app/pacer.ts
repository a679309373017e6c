import { Injectable, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { Kind, LedgerWriter } from '../ledger.js';
import { Assignment } from './protocol.js';

const TICK = 20;
const MAX_IN_FLIGHT = 2000;

/** Hands message numbers to every workload's sender at a steady rate, each number once. */
@Injectable()
export class Pacer implements OnApplicationBootstrap, OnModuleDestroy {
  readonly senders: ((message: number) => Promise<void>)[] = [];
  private next: number;
  private inFlight = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly assignment: Assignment,
    private readonly ledger: LedgerWriter,
  ) {
    this.next = assignment.firstMessage;
  }

  onApplicationBootstrap(): void {
    this.timer = setInterval(() => this.sendDue(), TICK);
  }

  onModuleDestroy(): void {
    clearInterval(this.timer);
  }

  private sendDue(): void {
    const { startedAt, interval, stride } = this.assignment;
    const due = (Date.now() - startedAt) / interval;
    for (; this.next <= due && this.inFlight < MAX_IN_FLIGHT; this.next += stride) {
      void this.send(this.next);
    }
  }

  private async send(message: number): Promise<void> {
    this.ledger.write(Kind.Sending, { message });
    this.inFlight++;
    await Promise.all(this.senders.map((send) => send(message)));
    this.inFlight--;
  }
}
