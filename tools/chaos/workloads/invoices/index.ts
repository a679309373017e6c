import type { Workload } from '../workload.js';
import { InvoiceAudit } from './audit.js';
import { InvoiceHandlers } from './handlers.js';
import { LAYOUT, STREAM, TABLES } from './plan.js';
import { InvoiceSender } from './sender.js';

/** Each invoice goes from a producer's transaction, through the outbox and the inbox, to a booking. */
export const INVOICES: Workload = {
  providers: { producer: [InvoiceSender], worker: [InvoiceHandlers] },
  retention: {},
  tables: TABLES,
  lastingKeys: [STREAM, LAYOUT.deadLetters, `${LAYOUT.deadLetters}-counts`],
  audits: (topology, fleet, database) => [new InvoiceAudit(topology, fleet, database)],
};
