import { expect } from '@jest/globals';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

// Redis lists consumers by name, and these come before `_released`. A container's name often starts with a digit.
for (const holder of ['3f2a9c:1:dead:lease=100', '_queued']) {
  scenario(`S1: a sweep loses nothing that it releases from ${holder}`, async (t) => {
    const app = await t.boot([t.handler()], { consume: false });
    const id = await app.streams.add(t.stream, 'order');
    await t.redis.xreadgroup('GROUP', GROUP, holder, 'STREAMS', t.stream, '>');
    await t.redis.xclaim(t.stream, GROUP, holder, 0, id, 'IDLE', 60_000);
    // Its last message has been taken, and its name has yet to be removed.
    await t.redis.xgroup('CREATECONSUMER', t.stream, GROUP, '_released');

    const handler = t.handler();
    await t.boot([handler]);
    await t.drained();
    await until(() => handler.calls.length > 0);
    expect(handler.payloads).toEqual(['order']);
  });
}
