import { writeFile } from 'node:fs/promises';
import { Session } from 'node:inspector/promises';
import type { Figures } from './trial.js';

export async function profiled(file: string, work: () => Promise<Figures>): Promise<Figures> {
  const session = new Session();
  session.connect();
  await session.post('Profiler.enable');
  await session.post('Profiler.setSamplingInterval', { interval: 200 });
  await session.post('Profiler.start');
  const figures = await work();
  await writeFile(file, JSON.stringify((await session.post('Profiler.stop')).profile));
  return figures;
}
