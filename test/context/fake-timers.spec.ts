import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { RedisMessagingModule } from 'nestjs-redis-messaging';
import { startRedis } from '../../tools/redis/index.js';
import { App, compile } from '../support/app.js';
import { streamHandler } from '../support/handlers.js';
import { until } from '../support/until.js';

let server;
beforeEach(async () => void (server = await startRedis()));
afterEach(async () => {
  jest.useRealTimers();
  await server.stop();
});

test('under fake timers, writes resolve, handlers run and the app closes', async () => {
  const handler = streamHandler('orders', { group: 'billing' });
  const imports = [RedisMessagingModule.forRoot({ connection: server.url })];
  const app = new App(await (await compile({ imports, providers: [handler] })).init());

  jest.useFakeTimers();
  const id = await app.streams.add('orders', 'now');
  await app.streams.schedule('orders', 'later', { delay: 20 });
  expect(await app.pubsub.publish('news', 'hello')).toBe(0);
  await until(() => handler.calls.length === 2);
  expect(handler.calls[0].ctx.id).toBe(id);
  await app.close();
});
