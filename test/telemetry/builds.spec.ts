import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { startRedis } from '../../tools/redis/index.js';

const TSC = resolve('node_modules/typescript/bin/tsc');
const TRACE_ID = '4bf92f3577b34da6a3ce929d0e0e4736';

/** Takes an order over HTTP, fails its first run, and prints its spans and the handler's headers. */
const APP = `
const [library, connection, hasSdk] = process.argv.slice(2);
const spans = [];
if (hasSdk) {
  const { NodeSDK } = require('@opentelemetry/sdk-node');
  const { HttpInstrumentation } = require('@opentelemetry/instrumentation-http');
  new NodeSDK({
    autoDetectResources: false,
    instrumentations: [new HttpInstrumentation()],
    spanProcessors: [{ onStart() {}, onEnd: (span) => spans.push(span) }],
    metricReaders: [],
    logRecordProcessors: [],
  }).start();
}
(async () => {
  const { NestFactory } = await import('@nestjs/core');
  const { RedisMessagingModule, RedisStreams } = await import(library);
  const imports = [RedisMessagingModule.forRoot({ connection, prefix: process.pid + ':' })];
  const app = await NestFactory.createApplicationContext({ module: class App {}, imports }, { logger: false });
  const streams = app.get(RedisStreams);
  const server = require('node:http').createServer(async (_, response) => response.end(await streams.add('orders', 1)));
  await new Promise((listening) => server.listen(0, '127.0.0.1', listening));
  await fetch('http://127.0.0.1:' + server.address().port, {
    headers: { traceparent: '00-${TRACE_ID}-00f067aa0ba902b7-01', connection: 'close' },
  });
  const headers = await new Promise((done) =>
    streams.consume('orders', { group: 'billing', backoff: 0 }, (_, ctx) => {
      if (ctx.attempt === 1) throw new Error('card declined');
      done(ctx.headers);
    }),
  );
  await app.close();
  await new Promise((closed) => server.close(closed));
  const nameOf = (id) => spans.find((span) => span.spanContext().spanId === id)?.name ?? 'the caller';
  const tree = spans.map((span) => [span.spanContext().traceId, nameOf(span.parentSpanContext.spanId), span.name]);
  console.log(JSON.stringify({ headers, tree: tree.sort() }));
})();
`;

const node = async (...args) => (await promisify(execFile)(process.execPath, args)).stdout;

let server;
let root;

/** A project outside the repository, with both builds and only the packages named. */
function project(name, packages) {
  const folder = join(root, name);
  mkdirSync(join(folder, 'node_modules'), { recursive: true });
  for (const each of packages)
    symlinkSync(resolve('node_modules', each), join(folder, 'node_modules', each));
  cpSync(join(root, 'cjs'), join(folder, 'cjs'), { recursive: true });
  cpSync(join(process.env.TEST_WORKER_BUILD, 'libs/redis-messaging/src'), join(folder, 'esm'), {
    recursive: true,
  });
  writeFileSync(join(folder, 'esm/package.json'), '{ "type": "module" }');
  writeFileSync(join(folder, 'app.cjs'), APP);
}

const run = async (name, build, ...flags) =>
  JSON.parse(await node(join(root, name, 'app.cjs'), `./${build}/index.js`, server.url, ...flags));

beforeAll(async () => {
  server = await startRedis();
  root = mkdtempSync(join(tmpdir(), 'telemetry-'));
  const config = 'libs/redis-messaging/tsconfig.cjs.json';
  await node(TSC, '-p', config, '--noCheck', '--outDir', join(root, 'cjs'));
  const required = ['@nestjs', 'croner', 'ioredis', 'reflect-metadata', 'rxjs'];
  project('with', [...required, '@opentelemetry']);
  project('without', required);
}, 120_000);

afterAll(async () => {
  await server.stop();
  rmSync(root, { recursive: true });
});

test.concurrent.each(['esm', 'cjs'])(
  'in the %s build, one trace runs from an HTTP request to the handler and its retry',
  async (build) => {
    expect((await run('with', build, 'sdk')).tree).toEqual([
      [TRACE_ID, 'GET', 'add orders'],
      [TRACE_ID, 'add orders', 'process orders'],
      [TRACE_ID, 'add orders', 'process orders'],
      [TRACE_ID, 'the caller', 'GET'],
    ]);
  },
);

test.concurrent.each(['esm', 'cjs'])(
  'the %s build runs with no API installed, and adds no header',
  async (build) => {
    expect(await run('without', build)).toEqual({ headers: {}, tree: [] });
  },
);

test("the package's types never reach the API's", async () => {
  const entries = ['index.d.ts', 'testing/index.d.ts'].map((file) => join(root, 'with/cjs', file));
  const files = await node(TSC, '--ignoreConfig', '--listFilesOnly', ...entries);
  expect(files).toContain('telemetry-hooks.d.ts');
  expect(files).not.toContain('@opentelemetry');
});
