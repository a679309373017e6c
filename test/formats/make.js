// Makes a format's fixture, from the project's root: node test/formats/make.js v2 109a71c
// It builds that commit in a temporary folder, runs the version's app.js on it against private
// servers, kills the app, and saves what the servers hold.
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Redis } from 'ioredis';
import { format, resolveConfig } from 'prettier';
import { dump } from './dump.js';
import { dumpRows } from './dump-rows.js';

const LIBRARY = 'libs/redis-messaging/src';

const [version, commit] = process.argv.slice(2);
if (!commit) throw new Error('Give a version and a commit, as in: make.js v2 109a71c');
const prefix = `${version}:`;
const folder = mkdtempSync(join(tmpdir(), 'format-'));

function build() {
  execFileSync('git', ['archive', '--output', join(folder, 'source.tar'), commit]);
  execFileSync('tar', ['-xf', 'source.tar'], { cwd: folder });
  symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
  const project = {
    extends: './tsconfig.json',
    compilerOptions: { outDir: 'out', noCheck: true },
    include: [LIBRARY, `${LIBRARY}/postgres`, 'tools/redis', 'tools/postgres'].map(
      (path) => `${path}/index.ts`,
    ),
  };
  writeFileSync(join(folder, 'tsconfig.format.json'), JSON.stringify(project));
  const tsc = ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.format.json'];
  execFileSync(process.execPath, tsc, { cwd: folder, stdio: 'inherit' });
  cpSync(join('test/formats', version), folder, { recursive: true });

  // A package can import itself by name, which points the app at this build.
  const exports = {
    '.': `./out/${LIBRARY}/index.js`,
    './postgres': `./out/${LIBRARY}/postgres/index.js`,
  };
  const manifest = { name: 'nestjs-redis-messaging', type: 'module', exports };
  writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest));
}

/** A tool of that commit, unless it has none by that name. */
async function tool(name) {
  const file = join(folder, 'out/tools', name, 'index.js');
  return existsSync(file) ? import(pathToFileURL(file).href) : undefined;
}

/** Resolves to what the app reported, once it is dead. */
async function runApp(url, database = '') {
  const app = fork(join(folder, 'app.js'), [url, prefix, database], { timeout: 60_000 });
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

const cleanUps = [() => rmSync(folder, { recursive: true, force: true })];
try {
  build();
  const server = await (await tool('redis')).startRedis();
  cleanUps.push(() => server.stop());
  const postgres = await (await tool('postgres'))?.startPostgres();
  cleanUps.push(() => postgres?.stop());
  const redis = new Redis(server.url, { protocol: 2 });
  cleanUps.push(() => redis.disconnect());

  const report = await runApp(server.url, postgres?.url);
  const now = Date.now();
  const rows = postgres && (await dumpRows(postgres.url, now));
  await save({ commit, prefix, ...report, rows, commands: await dump(redis, now) });
} finally {
  for (const cleanUp of cleanUps.toReversed()) await cleanUp();
}
