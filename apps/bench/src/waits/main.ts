import { Redis } from 'ioredis';
import { profiled } from '../trial/profiled.js';
import { type Assignment, type Figures, MEASURED, WARM_UP } from '../trial/trial.js';
import { WAIT_WORKS } from './works.js';

process.on('disconnect', () => process.exit(1));

const { trial, host, port, profile } = JSON.parse(process.argv[2]!) as Assignment;
const redis = new Redis({ host, port });
const work = WAIT_WORKS[trial.work as keyof typeof WAIT_WORKS];
const pass = (name: string, count: number): Promise<Figures> =>
  work({ redis, setup: { host, port, name, count, settings: trial.settings } });

if (trial.warmUp > 0) await pass(WARM_UP, trial.warmUp);
const measure = (): Promise<Figures> => pass(MEASURED, trial.count);
const figures = await (profile ? profiled(profile, measure) : measure());
process.send!(figures, () => process.exit(0));
