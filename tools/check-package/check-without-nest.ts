import { cp } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { startRedis } from '../redis/index.js';
import { assertAbsent, checkProgram, install } from './project.js';
import { run } from './run.js';

const FIXTURE = 'tools/check-package/without-nest';
const FORMATS = [
  { source: 'script.mts', built: 'dist/script.mjs', flags: [] },
  // Without the flag, Node would give `require` the ES module build.
  { source: 'script.cts', built: 'dist/script.cjs', flags: ['--no-experimental-require-module'] },
] as const;

/** Installs the package with no Nest, then compiles a script that uses `/client`, and runs it on both builds. */
export async function checkWithoutNest(source: string, cwd: string): Promise<void> {
  await cp(FIXTURE, cwd, { recursive: true });
  for (const format of FORMATS) await cp(join(cwd, 'script.ts'), join(cwd, format.source));
  await install(['--legacy-peer-deps', source, 'rxjs@7'], cwd);
  for (const name of ['@nestjs', 'reflect-metadata']) assertAbsent(name, cwd);
  // The checkout lends its compiler and Node's types, which saves installing them.
  const types = resolve('node_modules/@types');
  await run('npx', ['--no', '--', 'tsc', '-p', cwd, '--typeRoots', types]);

  const redis = await startRedis();
  try {
    for (const { built, flags } of FORMATS) {
      const env = { ...process.env, REDIS_URL: redis.url };
      await checkProgram(built, { cwd, env }, flags);
    }
  } finally {
    await redis.stop();
  }
}
