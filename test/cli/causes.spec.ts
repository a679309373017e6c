import { expect } from '@jest/globals';
import { startCli } from '../support/cli.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

scenario.ownServer('dlq show, dlq list and status say why a message failed', async (t) => {
  const { url } = await t.server();
  const fail = () => {
    throw new Error('fetch failed', { cause: new Error('certificate has expired\u001b[2J') });
  };
  const handlers = [
    t.handler({ retries: 0 }, fail),
    t.handler({ group: 'waiting', backoff: '1h' }, fail),
  ];
  const app = await t.boot(handlers, { connection: url });
  await app.streams.add(t.stream, 'order');
  await app.untilDeadLetters(t.stream, 1);
  await until(async () => (await app.groupStats(t.stream, 'waiting'))?.retrying);

  for (const command of [['dlq', 'show'], ['dlq', 'list'], ['status']]) {
    const { stdout } = await startCli([...command, t.stream, '--url', url], {}).ended;
    expect(stdout).toContain('certificate has expired');
    expect(stdout).not.toContain('\u001b');
  }
});
