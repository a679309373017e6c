import { expect } from '@jest/globals';
import { defineStream } from 'nestjs-redis-messaging';
import { startCli } from '../support/cli.js';
import { streamHandler } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const ORDER = '{\n  "id": 8412,\n  "password": "hunter2"\n}\n';

function pipe(url, input, ...flags) {
  const { child, ended } = startCli(['add', 'orders', '-', '--url', url, ...flags], {});
  child.stdin.end(input);
  return ended;
}

scenario.ownServer(
  'a JSON file with other text around it is refused, and not sent as a string',
  async (t) => {
    const { url } = await t.server();
    for (const input of [
      `// An order\n${ORDER}`,
      `# An order\r\n42`,
      `\`\`\`json\n${ORDER}\`\`\`\n`,
      `Order 8412\n\n[1, 2]`,
      `export default ${ORDER}`,
      `[hunter2]`,
      Buffer.from(ORDER, 'utf16le').swap16(),
    ]) {
      const { code, stderr } = await pipe(url, input);
      expect({ input, code }).toEqual({ input, code: 2 });
      expect(stderr).toMatch(/looks like JSON|not UTF-8/);
      expect(stderr).not.toContain('hunter2');
    }
    expect(await t.client(url).exists('orders')).toBe(0);
  },
);

scenario.ownServer('JSON as Windows saves it, plain words and --text are sent', async (t) => {
  const { url } = await t.server();
  await pipe(url, `\ufeff${ORDER.replaceAll('\n', '\r\n')}`);
  await pipe(url, 'welcome:ann\nand bob\n');
  await pipe(url, '// note\n{}', '--text');

  const entries = await t.client(url).xrange('orders', '-', '+');
  expect(entries.map(([, [, json]]) => JSON.parse(json))).toEqual([
    JSON.parse(ORDER),
    'welcome:ann\nand bob',
    '// note\n{}',
  ]);
});

scenario.ownServer("--type reaches that type's handler, and a missing one is noted", async (t) => {
  const { url } = await t.server();
  const { types } = defineStream('orders', { types: ['placed', 'paid'] });
  const handler = streamHandler(types.paid, { group: 'ledger' });
  await t.boot([handler], { connection: url });

  expect(await pipe(url, ORDER, '--type', 'paid')).toMatchObject({ code: 0, stderr: '' });
  await until(() => handler.payloads.length === 1);
  expect(handler.payloads).toEqual([JSON.parse(ORDER)]);

  expect((await pipe(url, ORDER)).stderr).toContain('With no --type');
  expect(await pipe(url, ORDER, '--type', 'paid', '--queue')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('has no --type'),
  });
});

scenario.ownServer(
  'keys from the environment encrypt and decrypt, and are in no error',
  async (t) => {
    const { url } = await t.server();
    const [old, current] = ['01'.repeat(32), Buffer.alloc(32, 2).toString('base64')];
    const env = {
      REDIS_MESSAGING_KEYS: `2026:${old}, 2027:${current}`,
      REDIS_MESSAGING_CURRENT_KEY: '2027',
    };
    const run = (variables, ...args) => startCli([...args, '--url', url], variables).ended;
    await run(env, 'add', 'orders', '{"name":"Ann"}');
    const [[id, [, stored]]] = await t.client(url).xrange('orders', '-', '+');
    expect(stored).toContain('enc:2027:');

    const [shown, unread, ...refused] = await Promise.all(
      [
        env,
        {},
        { ...env, REDIS_MESSAGING_KEYS: old },
        { ...env, REDIS_MESSAGING_KEYS: `2027:${old}0` },
        { ...env, REDIS_MESSAGING_CURRENT_KEY: '' },
      ].map((variables) => run(variables, 'show', 'orders', id)),
    );
    expect(shown.stdout).toContain('Ann');
    expect(unread.stdout).toMatch(/encrypted with the key .*2027/);
    for (const { code, stderr } of refused) {
      expect([code, stderr]).toEqual([2, expect.stringContaining('REDIS_MESSAGING_')]);
      expect(stderr).not.toContain(old);
    }
  },
);
