import { mkdtempSync, rmSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { Database } from './database.js';
import { type Options, readOptions } from './options.js';
import { TOPOLOGIES } from './topologies/index.js';
import { timeLimit, Trial } from './trial.js';

async function passes(seed: number, options: Options): Promise<boolean> {
  const { messages, faults, seconds } = options;
  console.log(
    `\nSeed ${seed}: ${messages} messages and ${faults} faults over ${seconds} s, on ${options.topology}`,
  );
  const dir = mkdtempSync(join(tmpdir(), 'chaos-'));
  const [topology, database] = await Promise.all([
    TOPOLOGIES[options.topology]!(join(dir, 'redis')),
    Database.start(),
  ]);
  const trial = new Trial(seed, options, dir, topology, database);

  // On an early exit too. The servers have exit hooks of their own.
  const cleanUp = (): void => {
    trial.fleet.kill();
    if (options.keep || !trial.report.hasPassed) console.log(`Ledgers and logs are in ${dir}`);
    else rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  };
  process.once('exit', cleanUp);
  const fail = (error: unknown): never => {
    trial.report.violation('the run did not finish', String(error));
    console.log(String(trial.report));
    process.exit(1);
  };
  const watchdog = setTimeout(fail, timeLimit(options), 'It passed its time limit.');

  await trial.run().catch(fail);
  await Promise.all([topology.stop(), database.stop()]);
  clearTimeout(watchdog);
  console.log(String(trial.report));
  process.off('exit', cleanUp);
  cleanUp();
  return trial.report.hasPassed;
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

try {
  const options = readOptions(process.argv.slice(2));
  for (const seed of options.seeds) if (!(await passes(seed, options))) process.exitCode = 1;
} catch (error) {
  console.error((error as Error).message);
  process.exit(2);
}
