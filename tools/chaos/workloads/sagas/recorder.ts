import { Injectable } from '@nestjs/common';
import { Kind, type LedgerRecord, LedgerWriter } from '../../ledger.js';
import type { Order } from './plan.js';
import { type Situation, SITUATIONS } from './situations.js';

/** Writes an order's records to the ledger. */
@Injectable()
export class Recorder {
  constructor(private readonly ledger: LedgerWriter) {}

  note(kind: Kind, { message }: Order, fields: Partial<LedgerRecord> = {}): void {
    this.ledger.write(kind, { ...fields, message });
  }

  met(situation: Situation, order: Order): void {
    this.note(Kind.SituationMet, order, { group: SITUATIONS.indexOf(situation) });
  }
}
