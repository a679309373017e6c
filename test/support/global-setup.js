import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

export default async function setUp({ rootDir }) {
  const build = compile(rootDir);
  process.env.TEST_WORKER_BUILD = build;

  // Any download happens here, once, and not within some test's timeout.
  const tool = (path) => import(pathToFileURL(join(build, 'tools', path)).href);
  const { writeLauncher } = await tool('redis/launcher.js');
  // `TestMessaging.start()` then finds the same server as every other test.
  process.env.REDIS_SERVER_BIN = await writeLauncher(build);
  if (process.env.TEST_SET) {
    const { findPrograms } = await tool('postgres/programs.js');
    // With no Postgres, only the specs that need one fail.
    await findPrograms().catch(() => undefined);
  }
}

/** Compiles the worker process and the library's source, into a folder of this run's own. */
function compile(rootDir) {
  // The library's source includes its Lua and the dashboard's assets, which have to be made first.
  for (const bundler of ['tools/bundle-lua.js', 'tools/bundle-dashboard.js'])
    execFileSync(process.execPath, [bundler], { cwd: rootDir, stdio: 'inherit' });
  mkdirSync(join(rootDir, '.cache'), { recursive: true });
  const outDir = mkdtempSync(join(rootDir, '.cache', 'worker-'));
  process.once('exit', () => rmSync(outDir, { recursive: true, force: true }));

  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  const project = join(rootDir, 'test/support/tsconfig.worker.json');
  execFileSync(process.execPath, [tsc, '-p', project, '--outDir', outDir], { stdio: 'inherit' });

  // A package can import itself by name, which points the worker at the source compiled here.
  const manifest = {
    name: 'nestjs-redis-messaging',
    type: 'module',
    exports: './libs/redis-messaging/src/index.js',
  };
  writeFileSync(join(outDir, 'package.json'), JSON.stringify(manifest));
  return outDir;
}
