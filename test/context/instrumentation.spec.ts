import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from '@jest/globals';
import { scenarios } from '../support/suite.js';

const scenario = scenarios();

for (const needsParent of [true, false]) {
  scenario(`ioredis's spans hold no payload, with requireParentSpan: ${needsParent}`, async (t) => {
    const { url } = await t.server();
    const entry = join(process.env.TEST_WORKER_BUILD, 'libs/redis-messaging/src/index.js');
    const args = ['test/context/instrumented-app.mjs', entry, url, String(needsParent)];
    const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 40_000 });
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
  });
}
