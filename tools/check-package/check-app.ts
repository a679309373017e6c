import type { ExecFileOptions } from 'node:child_process';
import { cp } from 'node:fs/promises';
import { join } from 'node:path';
import { startRedis } from '../redis/index.js';
import { run } from './run.js';

const FIXTURES = 'tools/check-package';
const PROGRAMS = ['dist/main.js', 'plain/mixed.mjs', 'bundles/esbuild.cjs', 'bundles/webpack.cjs'];

/**
 * Makes an app from the shared files in `app` and one flavour's `package.json`. Installs the
 * package from `source`, builds the app, and runs it under plain Node, bundled and under its own Jest.
 * Then runs the installed command line on what the app left in Redis.
 */
export async function checkApp(flavour: string, source: string, cwd: string): Promise<void> {
  for (const part of ['app', flavour]) await cp(join(FIXTURES, part), cwd, { recursive: true });
  await run('npm', ['install', '--include=dev', '--no-audit', '--no-fund', source], { cwd });
  await run('npm', ['run', 'build'], { cwd });

  const redis = await startRedis();
  try {
    const env = { ...process.env, REDIS_URL: redis.url };
    await run('node', ['plain/bundle.mjs'], { cwd });
    for (const program of PROGRAMS) {
      // Node also exits with 0 when a promise is left waiting and nothing keeps the process up.
      const output = await run('node', [program], { cwd, env });
      if (!output.includes('Every check passed.')) {
        throw new Error(`${program} ended early:\n${output}`);
      }
    }
    await run('npm', ['test'], { cwd, env });
    await checkCommandLine({ cwd, env });
  } finally {
    await redis.stop();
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
