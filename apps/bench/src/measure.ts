import { mkdir, readFile } from 'node:fs/promises';
import { availableParallelism, cpus } from 'node:os';
import type { Settings } from './contenders/contender.js';
import { isOurs } from './contenders/index.js';
import { ENTRIES, type EntryId } from './entries.js';
import { describeSettings, quantity } from './report/format.js';
import type { Results } from './report/results.js';
import { entriesOf, type Row } from './rows.js';
import { runTrial, withRedis } from './run-trial.js';
import { infoField } from './trial/server-info.js';
import { type Figures, type Metric, UNITS } from './trial/trial.js';

const PROFILES = 'build/profiles';

export interface Plan {
  rows: Row[];
  rounds: number;
  oursOnly: boolean;
  profile: boolean;
}

export async function measure({ rows, rounds, oursOnly, profile }: Plan): Promise<Results> {
  const ours = (id: EntryId): boolean => isOurs(ENTRIES[id].trial.contender);
  const ids = [...new Set(rows.flatMap(entriesOf))].filter((id) => !oursOnly || ours(id));
  const entries: Results['entries'] = {};
  for (const id of ids) entries[id] = { settings: await bestSettings(id), samples: [] };

  for (let round = 1; round <= rounds; round++) {
    // Every other round runs backwards, so that a drifting machine favours no one.
    for (const id of round % 2 === 1 ? ids : ids.toReversed()) {
      if (ENTRIES[id].once && round > 1) continue;
      const { settings, samples } = entries[id]!;
      samples.push(await run(`round ${round}/${rounds}`, id, settings));
    }
  }

  // A pass of its own, since the profiler slows what it watches.
  for (const id of profile ? ids.filter(ours) : []) {
    await mkdir(PROFILES, { recursive: true });
    const file = `${PROFILES}/${id}.cpuprofile`;
    await run(file, id, entries[id]!.settings, file);
  }
  const names = rows.map((row) => row.name);
  return { machine: await describeMachine(), rounds, rows: names, entries };
}

async function bestSettings(id: EntryId): Promise<Settings> {
  const { trial, sweep = [] } = ENTRIES[id];
  let best = { settings: trial.settings, rate: 0 };
  for (const candidate of sweep) {
    const settings = { ...trial.settings, ...candidate };
    const { rate = 0 } = await run('sweep', id, settings);
    if (rate > best.rate) best = { settings, rate };
  }
  return best.settings;
}

async function run(
  stage: string,
  id: EntryId,
  settings: Settings,
  file?: string,
): Promise<Figures> {
  const figures = await runTrial({ ...ENTRIES[id].trial, settings }, file);
  const metric = (Object.keys(UNITS) as Metric[]).find((each) => each in figures)!;
  const figure = quantity(figures[metric]!, metric).padStart(14);
  console.error(`${stage.padEnd(10)} ${id.padEnd(17)}${figure}  ${describeSettings(settings)}`);
  return figures;
}

async function describeMachine(): Promise<string> {
  const versionOf = async (name: string): Promise<string> => {
    const manifest = await readFile(`node_modules/${name}/package.json`, 'utf8');
    return (JSON.parse(manifest) as { version: string }).version;
  };
  const redis = await withRedis(false, (client) => infoField(client, 'redis_version'));
  return [
    `${availableParallelism()} cores of ${cpus()[0]?.model}`,
    `Node ${process.versions.node}`,
    `Redis ${redis}`,
    `NestJS ${await versionOf('@nestjs/core')}`,
    `BullMQ ${await versionOf('bullmq')}`,
    `bee-queue ${await versionOf('bee-queue')}`,
    `groupmq ${await versionOf('groupmq')}`,
    `ioredis ${await versionOf('ioredis')}`,
  ].join(', ');
}
