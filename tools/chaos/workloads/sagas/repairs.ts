import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Injectable } from '@nestjs/common';
import { Assignment } from '../../app/protocol.js';
import type { Order } from './plan.js';

/** Which orders have been looked into. Files beside the ledgers say so, since every worker must agree. */
@Injectable()
export class Repairs {
  private readonly dir: string;

  constructor({ ledger }: Assignment) {
    this.dir = dirname(ledger);
  }

  isFlawed(order: Order): boolean {
    return !order.canBeMended || !existsSync(this.fileOf(order));
  }

  /** Returns whether this is the order's first letter. */
  mend(order: Order, letter: string): boolean {
    appendFileSync(this.fileOf(order), `${letter}\n`);
    return readFileSync(this.fileOf(order), 'utf8').startsWith(`${letter}\n`);
  }

  private fileOf({ message }: Order): string {
    return join(this.dir, `mended-${message}`);
  }
}
