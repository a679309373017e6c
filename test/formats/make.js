// Makes a format's fixture, from the project's root: node test/formats/make.js v1 14faeeb
// It builds that commit in a temporary folder, runs the version's app.js on it against a private
// Redis, kills the app, and saves what Redis holds.
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Redis } from 'ioredis';
import { format, resolveConfig } from 'prettier';
import { dump } from './dump.js';

const [version, commit] = process.argv.slice(2);
if (!commit) throw new Error('Give a version and a commit, as in: make.js v1 14faeeb');
const prefix = `${version}:`;
const folder = mkdtempSync(join(tmpdir(), 'format-'));

function build() {
  execFileSync('git', ['archive', '--output', join(folder, 'source.tar'), commit]);
  execFileSync('tar', ['-xf', 'source.tar'], { cwd: folder });
  symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
  const project = {
    extends: './tsconfig.json',
    compilerOptions: { outDir: 'out', noCheck: true },
    include: ['libs/redis-messaging/src/index.ts', 'tools/redis/index.ts'],
  };
  writeFileSync(join(folder, 'tsconfig.format.json'), JSON.stringify(project));
  const tsc = ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.format.json'];
  execFileSync(process.execPath, tsc, { cwd: folder, stdio: 'inherit' });
  copyFileSync(join('test/formats', version, 'app.js'), join(folder, 'app.js'));
}

/** Resolves to what the app reported, once it is dead. */
async function runApp(url) {
  const app = fork(join(folder, 'app.js'), [url, prefix], { timeout: 60_000 });
  let report;
  app.once('message', (message) => {
    report = message;
    app.kill('SIGKILL');
  });
  await once(app, 'exit');
  if (!report) throw new Error('The app ended before it had written everything.');
  return report;
}

async function save(fixture) {
  const filepath = join('test/formats', version, 'fixture.json');
  const options = { ...(await resolveConfig(filepath)), filepath };
  // JSON leaves these control characters unescaped, and an editor would not show them.
  const json = JSON.stringify(fixture).replace(
    /[\x7f-\xa0]/g,
    (character) => `\\u00${character.charCodeAt(0).toString(16)}`,
  );
  writeFileSync(filepath, await format(json, options));
}

try {
  build();
  const { startRedis } = await import(pathToFileURL(join(folder, 'out/tools/redis/index.js')).href);
  const server = await startRedis();
  const redis = new Redis(server.url, { protocol: 2 });
  try {
    const report = await runApp(server.url);
    await save({ commit, prefix, ...report, commands: await dump(redis) });
  } finally {
    redis.disconnect();
    await server.stop();
  }
} finally {
  rmSync(folder, { recursive: true, force: true });
}
