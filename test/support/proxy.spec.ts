import { once } from 'node:events';
import { connect } from 'node:net';
import { expect } from '@jest/globals';
import { scenarios } from './suite.js';
import { until } from './until.js';

const scenario = scenarios();

const command = (...words) =>
  `*${words.length}\r\n${words.map((word) => `$${word.length}\r\n${word}\r\n`).join('')}`;

async function setUp(t) {
  const server = await t.server();
  const proxy = await t.proxy(server);
  const dial = async () => {
    const socket = connect(proxy.port, server.host).on('error', () => {});
    const line = { socket, replies: '' };
    socket.on('data', (bytes) => (line.replies += String(bytes))).write(command('PING'));
    t.defer(() => socket.destroy());
    await once(socket, 'data');
    return line;
  };
  return { proxy, dial, redis: t.client(server.url) };
}

scenario('a cut delivers the request and withholds the reply', async (t) => {
  const { proxy, dial, redis } = await setUp(t);
  const line = await dial();
  const cut = proxy.cutBeforeReply(/INCR/);
  line.socket.write('INCR n\r\n');
  await cut;
  await until(() => line.socket.destroyed);

  expect(await redis.get('n')).toBe('1');
  expect(line.replies).toBe('+PONG\r\n');
});

scenario('a cut delivers a long request, though an earlier one is answered first', async (t) => {
  const { proxy, dial, redis } = await setUp(t);
  const line = await dial();
  const cut = proxy.cutBeforeReply(/long/);
  line.socket.write(command('PING') + command('SET', 'long', 'x'.repeat(8_000_000)));
  await cut;

  expect(await redis.strlen('long')).toBe(8_000_000);
});

scenario('a black hole silences open connections until a reset, and takes new ones', async (t) => {
  const { proxy, dial, redis } = await setUp(t);
  const old = await dial();
  proxy.blackHole();
  old.socket.write('INCR n\r\n');

  expect((await dial()).replies).toBe('+PONG\r\n');
  expect(await redis.get('n')).toBeNull();
  expect(old.socket.destroyed).toBe(false);
  proxy.reset();
  await until(() => old.socket.destroyed);
});
