import { Redis } from 'ioredis';
import { CONTENDERS } from '../contenders/index.js';
import { profiled } from './profiled.js';
import { type Assignment, type Figures, MEASURED, WARM_UP } from './trial.js';
import { WORKS } from './works.js';

process.on('disconnect', () => process.exit(1));

const { trial, host, port, receiverPort, profile } = JSON.parse(process.argv[2]!) as Assignment;
const contender = await CONTENDERS[trial.contender]();
const redis = new Redis({ host, port });

async function pass(name: string, count: number): Promise<Figures> {
  const setup = { host, port, name, count, settings: trial.settings };
  const sender = await contender.sender(setup);
  const figures = await WORKS[trial.work as keyof typeof WORKS]({
    trial,
    count,
    isWarmUp: name === WARM_UP,
    redis,
    sender,
    receive: (handle) => contender.receiver({ ...setup, port: receiverPort }, handle),
  });
  await sender.close();
  return figures;
}

if (trial.warmUp > 0) await pass(WARM_UP, trial.warmUp);
const measure = (): Promise<Figures> => pass(MEASURED, trial.count);
const figures = await (profile ? profiled(profile, measure) : measure());
process.send!(figures, () => process.exit(0));
