import type { ExecFileOptions } from 'node:child_process';
import { existsSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { join } from 'node:path';
import { startPostgres } from '../postgres/index.js';
import { startRedis } from '../redis/index.js';
import { run } from './run.js';

const FIXTURES = 'tools/check-package';
const PROGRAMS = ['dist/main.js', 'plain/mixed.mjs', 'bundles/esbuild.cjs', 'bundles/webpack.cjs'];

/**
 * Makes an app from the shared files in `app` and one flavour's `package.json`. Installs the
 * package from `source`, builds the app, and runs it under plain Node, bundled and under its own Jest.
 * Then runs the installed command line on what the app left in Redis. Only then does the app get `pg`.
 */
export async function checkApp(flavour: string, source: string, cwd: string): Promise<void> {
  for (const part of ['app', flavour]) await cp(join(FIXTURES, part), cwd, { recursive: true });
  await run('npm', ['install', '--include=dev', '--no-audit', '--no-fund', source], { cwd });
  await run('npm', ['run', 'build'], { cwd });

  const redis = await startRedis();
  try {
    const env = { ...process.env, REDIS_URL: redis.url };
    await run('node', ['plain/bundle.mjs'], { cwd });
    for (const program of PROGRAMS) await checkProgram(program, { cwd, env });
    await run('npm', ['test'], { cwd, env });
    await checkCommandLine({ cwd, env });
    await checkPostgres(cwd, env);
  } finally {
    await redis.stop();
  }
}

async function checkProgram(
  program: string,
  options: Pick<ExecFileOptions, 'cwd' | 'env'>,
): Promise<void> {
  // Node also exits with 0 when a promise is left waiting and nothing keeps the process up.
  const output = await run('node', [program], options);
  if (!output.includes('Every check passed.'))
    throw new Error(`${program} ended early:\n${output}`);
}

async function checkPostgres(cwd: string, env: NodeJS.ProcessEnv): Promise<void> {
  const assertAbsent = (name: string): void => {
    if (existsSync(join(cwd, 'node_modules', name))) throw new Error(`${name} got installed.`);
  };
  assertAbsent('pg');
  await run('npm', ['install', '--include=dev', '--no-audit', '--no-fund', 'pg@8'], { cwd });
  assertAbsent('@types/pg');
  await run('npx', ['--no', '--', 'tsc', '-p', 'tsconfig.postgres.json'], { cwd });

  const postgres = await startPostgres();
  try {
    await checkProgram('dist/postgres/main.js', {
      cwd,
      env: { ...env, DATABASE_URL: postgres.url },
    });
  } finally {
    await postgres.stop();
  }
}

async function checkCommandLine(options: Pick<ExecFileOptions, 'cwd' | 'env'>): Promise<void> {
  const cli = (...args: string[]): Promise<string> =>
    run('npx', ['--no', '--', 'redis-messaging', ...args], options);
  const version = await cli('--version');
  if (!/^\d+\.\d+\.\d+/.test(version)) throw new Error(`--version printed:\n${version}`);
  const status = await cli('status');
  if (!status.includes('fulfillment')) throw new Error(`status missed the app's group:\n${status}`);
}
