import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { build, type BuildResult } from 'esbuild';
import { read } from '../docs/pages.js';
import { FaultProxy } from '../support/proxy.js';
import { cleanUps, redis, server, setUpRedis } from '../support/spec-redis.js';
import { until } from '../support/until.js';

const FILES = { cjs: 'lambda.cjs', esm: 'lambda.mjs' } as const;
type Format = keyof typeof FILES;
const FORMATS = Object.keys(FILES) as Format[];

/** Outside the checkout, so that a bundle finds no node_modules. */
let folder: string;
const results = {} as Record<Format, BuildResult<{ metafile: true }>>;

setUpRedis();

beforeAll(async () => {
  folder = mkdtempSync(join(tmpdir(), 'client-bundle-'));
  const banner = /--banner:js="(.+)"/.exec(read('docs/guide/client.md'))![1];
  for (const format of FORMATS) {
    results[format] = await build({
      entryPoints: ['test/client/lambda.mjs'],
      outfile: join(folder, FILES[format]),
      bundle: true,
      platform: 'node',
      format,
      banner: format === 'esm' ? { js: banner } : {},
      metafile: true,
      logLevel: 'silent',
    });
  }
});

afterAll(() => rmSync(folder, { recursive: true }));

function startLambda(format: Format, url: string) {
  const child = fork(join(folder, FILES[format]), {
    cwd: folder,
    env: { REDIS_URL: url },
    execArgv: [],
    silent: true,
  });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const)
    child[name]!.on('data', (text) => (output[name] += text));
  const exited = once(child, 'exit').then(([code]) => code);
  cleanUps.push(() => {
    child.kill('SIGKILL');
    return exited;
  });

  const invoke = (orders: number[], isLast = false): Promise<string[]> => {
    child.send({ orders, isLast });
    return Promise.race([
      once(child, 'message').then(([ids]) => ids),
      once(child, 'close').then(() => Promise.reject(new Error(`It ended:\n${output.stderr}`))),
    ]);
  };
  return { invoke, exited, output, signal: (name: NodeJS.Signals) => child.kill(name) };
}

const storedIds = async () => (await redis.xrange('orders', '-', '+')).map(([id]) => id);

const connections = async () =>
  String(await redis.client('LIST'))
    .trim()
    .split('\n').length;

test.each(FORMATS)("the %s bundle holds no Nest, and imports only Node's own modules", (format) => {
  const { metafile, warnings } = results[format];
  const inputs = Object.keys(metafile.inputs);
  expect(inputs).toContain('libs/redis-messaging/src/engine.ts');
  expect(inputs.filter((path) => /@nestjs|reflect-metadata|src\/nest\//.test(path))).toEqual([]);

  const imports = Object.values(metafile.outputs).flatMap((output) => output.imports);
  expect(imports.filter(({ path }) => !isBuiltin(path))).toEqual([]);
  expect(warnings).toEqual([]);
});

test.each(FORMATS)('the %s bundle runs alone, and exits by itself after close', async (format) => {
  const lambda = startLambda(format, server.url);

  const ids = await lambda.invoke([1, 2], true);

  expect(await lambda.exited).toBe(0);
  expect(ids).toHaveLength(2);
  expect(await storedIds()).toEqual(ids);
  expect(lambda.output.stdout).toBe('');
});

test('a Lambda whose idle connection Redis closed during a freeze adds each order once', async () => {
  const lambda = startLambda('cjs', server.url);
  const before = await lambda.invoke([1, 2]);

  lambda.signal('SIGSTOP');
  cleanUps.push(() => redis.config('SET', 'timeout', '0'));
  await redis.config('SET', 'timeout', '1');
  await until(async () => (await connections()) === 1);
  await redis.config('SET', 'timeout', '0');
  // The invocation is waiting when the process thaws, as on Lambda.
  const after = lambda.invoke([3, 4], true);
  lambda.signal('SIGCONT');

  expect([...before, ...(await after)]).toEqual(await storedIds());
  expect(await lambda.exited).toBe(0);
});

test('a Lambda whose connection died in silence during a freeze adds each order once', async () => {
  const proxy = await FaultProxy.start(server.port);
  cleanUps.push(() => proxy.stop());
  const lambda = startLambda('esm', proxy.url);
  const before = await lambda.invoke([1, 2]);

  lambda.signal('SIGSTOP');
  proxy.blackHole();
  const after = lambda.invoke([3, 4], true);
  lambda.signal('SIGCONT');

  expect([...before, ...(await after)]).toEqual(await storedIds());
  expect(await lambda.exited).toBe(0);
});

test('a Lambda that froze before the reply to its write came does not add it twice', async () => {
  const proxy = await FaultProxy.start(server.port);
  cleanUps.push(() => proxy.stop());
  const lambda = startLambda('cjs', proxy.url);
  const before = await lambda.invoke([1]);

  const cut = proxy.cutBeforeReply(/987654321/);
  const during = lambda.invoke([987654321], true);
  await cut;
  proxy.down();
  lambda.signal('SIGSTOP');
  await until(async () => (await redis.xlen('orders')) === 2);
  proxy.up();
  lambda.signal('SIGCONT');

  expect([...before, ...(await during)]).toEqual(await storedIds());
  expect(await lambda.exited).toBe(0);
});
