import { Redis } from 'ioredis';
import pg from 'pg';
import { type Assignment, MEASURED, WARM_UP } from '../trial/trial.js';
import { type OutboxWork, OUTBOX_WORKS } from './works.js';

process.on('disconnect', () => process.exit(1));

const { trial, host, port, postgresUrl } = JSON.parse(process.argv[2]!) as Assignment;
const servers = {
  host,
  port,
  postgresUrl: postgresUrl!,
  redis: new Redis({ host, port }),
  pool: new pg.Pool({ connectionString: postgresUrl }),
};
const side = await (trial.contender === 'streams' ? import('./ours.js') : import('./by-hand.js'));
const work = OUTBOX_WORKS[trial.work as OutboxWork];

if (trial.warmUp > 0) await work({ servers, side, name: WARM_UP, count: trial.warmUp });
const figures = await work({ servers, side, name: MEASURED, count: trial.count });
process.send!(figures, () => process.exit(0));
