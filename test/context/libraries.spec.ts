import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from '@jest/globals';
import { scenarios } from '../support/suite.js';

const scenario = scenarios();

/** These libraries need Node's own module loader, so each app runs in a process. */
async function runApp(file, ...args) {
  const entry = join(process.env.TEST_WORKER_BUILD, 'libs/redis-messaging/src/index.js');
  const command = [`test/context/${file}`, entry, ...args];
  return (await promisify(execFile)(process.execPath, command, { timeout: 40_000 })).stdout;
}

scenario.ownServer("with nestjs-cls, each user's badge is loaded as that user", async (t) => {
  expect(JSON.parse(await runApp('badge-app.mjs', (await t.server()).url))).toEqual({
    ada: ['inbox of ada'],
    bob: ['inbox of bob', 'inbox of bob'],
  });
});

for (const needsParent of [true, false]) {
  scenario.ownServer(
    `ioredis's spans hold no payload, with requireParentSpan: ${needsParent}`,
    async (t) => {
      const { url } = await t.server();
      const stdout = await runApp('instrumented-app.mjs', url, String(needsParent));
      const spans = JSON.parse(stdout);
      const namesBeside = (request) =>
        spans
          .filter(({ trace }) => trace === spans.find(({ name }) => name === request).trace)
          .map(({ name }) => name)
          .toSorted();

      expect(namesBeside('own')).toEqual(['get', 'own']);
      expect(stdout).not.toContain('secret');
      expect(namesBeside('consume')).toEqual(['consume']);
      const work = ['add orders', 'process orders', 'process orders', 'publish', 'schedule orders'];
      for (const user of ['ada', 'bob'])
        expect(namesBeside(user)).toEqual([user, ...work].toSorted());
    },
  );
}
