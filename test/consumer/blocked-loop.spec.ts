import { expect } from '@jest/globals';
import { range, sorted, streamHandler } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

// Alone in its file, since it blocks the event loop for every test beside it.
const scenario = scenarios();

scenario.ownServer(
  'a reply that arrives while the event loop is blocked is read, not timed out',
  async (t) => {
    const { host, port, url } = await t.server();
    const redis = t.client(url);
    await redis.ping();
    const other = streamHandler(`${t.id}-mail`, { group: GROUP });
    let added: Promise<string> | undefined;
    const blocker = t.handler({}, () => {
      void redis.xadd(`${t.id}-mail`, '*', '_payload', 0);
      added = app.streams.add(`${t.id}-mail`, 1);
      return new Promise((resolve) => {
        setImmediate(() =>
          resolve(Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2500)),
        );
      });
    });
    const connection = { host, port, socketTimeout: 1000 };
    const app = await t.boot([blocker, other], { connection, sendTimeout: 1000 });
    await until(async () => (await redis.info('clients')).includes('blocked_clients:2'));
    await app.streams.add(t.stream, 'block');
    await until(() => added !== undefined);
    await added;
    await app.streams.add(`${t.id}-mail`, 2);
    await until(() => other.calls.length === 3);

    // The first two were sent on separate connections, so Redis may have taken either first.
    expect(sorted(other.payloads)).toEqual(range(3));
    expect(app.eventsOf('connection')).toEqual([]);
  },
);
