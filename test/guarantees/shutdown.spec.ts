import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect } from '@jest/globals';
import { breakableRedis } from '../support/breakable-redis.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const CLEAN_EXIT = { code: 0, signal: null };

scenario('S10: an idle process that is closed twice at once exits by itself', async (t) => {
  const worker = await t.worker({ module: { shutdownTimeout: '10m' } });
  worker.close();
  worker.close();

  expect(await worker.exited()).toEqual(CLEAN_EXIT);
});

scenario('S10: two closes at once both wait for the running handler', async (t) => {
  const gate = t.gate();
  const handler = t.handler({}, () => gate.opened);
  const app = await t.boot([handler], { shutdownTimeout: '10m' });
  await app.streams.add(t.stream, 'order');
  await until(() => handler.calls.length === 1);
  const views = [app.close(), app.nest.close()].map((closed) => closed.then(() => t.view()));
  await t.redis.ping();
  gate.open();

  for (const view of views) expect(await view).toEqual({ pending: [], unread: [] });
});

for (const [name, fail] of Object.entries({
  dies: ({ server }) => server.kill(),
  'falls silent': ({ proxy }) => proxy.blackHole(),
})) {
  scenario.ownServer(
    `S10: the process exits in time when, during the drain, Redis ${name}`,
    async (t) => {
      const own = await breakableRedis(t);
      const gate = t.gate();
      const module = { connection: own.proxy.url, shutdownTimeout: 1_500 };
      const worker = await t.worker({ module }, () => gate.opened);
      await own.add(['order']);
      await until(() => worker.calls.length === 1);
      worker.close();
      await until(async () => !/cmd=xreadgroup/.test(await own.redis.client('LIST')));
      await fail(own);
      gate.open();

      // Well short of the ten seconds after which the connection would give up by itself.
      expect(await until(() => worker.exit, 7_000)).toEqual(CLEAN_EXIT);
    },
  );
}

const BOOT_AND_CATCH = `
  import { NestFactory } from '@nestjs/core';
  import { RedisMessagingModule } from 'nestjs-redis-messaging';
  const module = RedisMessagingModule.forRoot({ connection: process.argv[1], bootTimeout: 300 });
  await NestFactory.createApplicationContext(module, { logger: false, abortOnError: false })
    .catch((error) => console.log(error.code));
`;

scenario.ownServer(
  'S10: after a boot that fails because Redis is down, the process exits',
  async (t) => {
    const { proxy } = await breakableRedis(t);
    proxy.down();
    const { stdout } = await promisify(execFile)(
      process.execPath,
      ['--input-type=module', '--eval', BOOT_AND_CATCH, proxy.url],
      { cwd: process.env.TEST_WORKER_BUILD, timeout: 20_000 },
    );

    expect(stdout).toBe('BOOT_FAILED\n');
  },
);
