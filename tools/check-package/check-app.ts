import type { ExecFileOptions } from 'node:child_process';
import { cp } from 'node:fs/promises';
import { join } from 'node:path';
import { startPostgres } from '../postgres/index.js';
import { startRedis } from '../redis/index.js';
import type { Flavour, Versions } from './peers.js';
import { assertAbsent, checkProgram, install } from './project.js';
import { run } from './run.js';

const FIXTURES = 'tools/check-package';
const LATE_PEERS = ['pg', '@opentelemetry/api'];
const PROGRAMS = [
  'dist/main.js',
  'plain/mixed.mjs',
  'plain/sigterm.mjs',
  'plain/changed-nest.mjs',
  'bundles/esbuild.cjs',
  'bundles/webpack.cjs',
];

/**
 * Makes an app from the shared files in `app` and one flavour's `package.json`. Installs the
 * package from `source` beside its `peers`, builds the app, and runs it under plain Node, bundled and
 * under its own Jest. Then runs the installed command line on what the app left in Redis. Only then
 * does the app get `pg` and OpenTelemetry's API.
 */
export async function checkApp(
  flavour: Flavour,
  peers: Versions,
  source: string,
  cwd: string,
): Promise<void> {
  for (const part of ['app', flavour]) await cp(join(FIXTURES, part), cwd, { recursive: true });
  const specs = (names: readonly string[]): string[] =>
    names.map((name) => `${name}@${peers[name]}`);
  const early = Object.keys(peers).filter((name) => !LATE_PEERS.includes(name));
  await install([source, ...specs(early)], cwd);
  await run('npm', ['run', 'build'], { cwd });

  const redis = await startRedis();
  try {
    const env = { ...process.env, REDIS_URL: redis.url };
    await run('node', ['plain/bundle.mjs'], { cwd });
    for (const program of PROGRAMS) await checkProgram(program, { cwd, env });
    await run('npm', ['test'], { cwd, env });
    await checkCommandLine({ cwd, env });

    for (const name of LATE_PEERS) assertAbsent(name, cwd);
    await install(specs(LATE_PEERS), cwd);
    await checkProgram('plain/telemetry.mjs', { cwd, env });
    await checkPostgres(cwd, env);
  } finally {
    await redis.stop();
  }
}

async function checkPostgres(cwd: string, env: NodeJS.ProcessEnv): Promise<void> {
  assertAbsent('@types/pg', cwd);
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
