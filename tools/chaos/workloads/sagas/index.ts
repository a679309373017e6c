import type { Workload } from '../workload.js';
import { SagaAudit } from './audit.js';
import { BackOffice } from './back-office.js';
import { Fulfilment } from './fulfilment.js';
import { DEAD_LETTERS, GENERATIONS, PART_HOLDS, PART_LETTERS, PARTS, STREAM } from './plan.js';
import { Provider } from './provider.js';
import { Repairs } from './repairs.js';
import { OrderSender } from './sender.js';

/** Jobs that charge, sleep, have children, wait for a signal and ship, or else are undone. */
export const SAGAS: Workload = {
  providers: { producer: [OrderSender], worker: [Repairs, Provider, Fulfilment, BackOffice] },
  retention: {},
  lastingKeys: [
    STREAM,
    DEAD_LETTERS,
    `${DEAD_LETTERS}-counts`,
    GENERATIONS,
    PARTS,
    PART_LETTERS,
    `${PART_LETTERS}-counts`,
    PART_HOLDS,
  ],
  audits: (topology, fleet) => [new SagaAudit(topology, fleet)],
};
