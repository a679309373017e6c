import { expect, test } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { RedisMessagingModule } from 'nestjs-redis-messaging';
import { TestMessaging } from 'nestjs-redis-messaging/testing';
import { App } from '../support/app.js';
import { broadcastHandler, streamHandler } from '../support/handlers.js';
import { capturingLogger } from '../support/logs.js';
import { cleanUps, redis, server, setUpRedis } from '../support/spec-redis.js';

setUpRedis(['--maxmemory', '100mb', '--maxmemory-policy', 'volatile-lru']);

test.each([
  [{ prefix: 'shop:' }, 'shop:news'],
  [{ prefix: 'shop:', channelPrefix: 'live:' }, 'live:news'],
])('an app with %j runs in its sandbox, on database 1 of a cache', async (options, channel) => {
  const messaging = await TestMessaging.start({ url: `${server.url}/1` });
  cleanUps.push(() => messaging.stop());
  const providers = [streamHandler('orders', { group: 'billing' }), broadcastHandler('news')];
  const imports = [RedisMessagingModule.forRoot({ connection: undefined, ...options })];
  const builder = messaging.attach(Test.createTestingModule({ imports, providers }));
  const app = new App(await builder.setLogger(capturingLogger).compile());
  cleanUps.push(() => app.close());
  await app.nest.init();

  await app.streams.add('orders', 1);
  await app.pubsub.publish('news', 2);
  await messaging.settled();
  expect(providers.map(({ payloads }) => payloads)).toEqual([[1], [2]]);
  expect(await redis.pubsub('CHANNELS')).toEqual([messaging.prefix + channel]);
});
