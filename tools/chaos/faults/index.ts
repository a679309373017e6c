import { HELD_UP_ACKNOWLEDGEMENT } from './acknowledgement.js';
import type { Fault } from './fault.js';
import { NETWORK_FAULTS } from './network.js';
import { POSTGRES_FAULTS } from './postgres.js';
import { PROCESS_FAULTS } from './process.js';
import { RELAY_FAULTS } from './relay.js';
import { REPLICATION_FAULTS } from './replication.js';
import { SERVER_FAULTS } from './server.js';
import { SKIP } from './skip.js';
import { WORKFLOW_FAULTS } from './workflow.js';

export const FAULTS: readonly Fault[] = [
  ...PROCESS_FAULTS,
  ...NETWORK_FAULTS,
  ...SERVER_FAULTS,
  ...REPLICATION_FAULTS,
  ...POSTGRES_FAULTS,
  ...RELAY_FAULTS,
  HELD_UP_ACKNOWLEDGEMENT,
  SKIP,
  ...WORKFLOW_FAULTS,
];
