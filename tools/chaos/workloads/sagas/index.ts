import { dirname } from 'node:path';
import { Assignment } from '../../app/protocol.js';
import type { Workload } from '../workload.js';
import { SagaAudit } from './audit.js';
import { BackOffice } from './back-office.js';
import { Board } from './board.js';
import { Fulfilment } from './fulfilment.js';
import { jobsWithLetters } from './leftovers.js';
import { Operator } from './operator.js';
import {
  DEAD_LETTERS,
  GENERATIONS,
  KEEPS,
  LATE_LINES,
  PART_HOLDS,
  PART_LETTERS,
  PARTS,
  STREAM,
} from './plan.js';
import { Provider } from './provider.js';
import { Recorder } from './recorder.js';
import { OrderSender } from './sender.js';

const SHARED = [
  {
    provide: Board,
    inject: [Assignment],
    useFactory: ({ ledger }: Assignment) => new Board(dirname(ledger)),
  },
  Recorder,
  Operator,
];

/** Jobs that charge, sleep, have children, wait for a signal and ship, or else stop or are undone. */
export const SAGAS: Workload = {
  providers: {
    producer: [...SHARED, OrderSender],
    worker: [...SHARED, Provider, Fulfilment, BackOffice],
  },
  retention: {},
  lastingKeys: [
    STREAM,
    DEAD_LETTERS,
    `${DEAD_LETTERS}-counts`,
    KEEPS,
    GENERATIONS,
    LATE_LINES,
    PARTS,
    PART_LETTERS,
    `${PART_LETTERS}-counts`,
    PART_HOLDS,
  ],
  keptKeys: jobsWithLetters,
  audits: (topology, fleet) => [new SagaAudit(topology, fleet)],
};
