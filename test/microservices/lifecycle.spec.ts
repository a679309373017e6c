import { expect } from '@jest/globals';
import { Controller } from '@nestjs/common';
import { EventPattern } from '@nestjs/microservices';
import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-messaging/microservices';
import { lastValueFrom } from 'rxjs';
import { compile } from '../support/app.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

async function service(t, behave, { options = {}, ...metadata } = {}) {
  @Controller()
  class Invoices {
    @EventPattern('paid')
    book(data) {
      return behave(data);
    }
  }
  const shared = { connection: t.connection, prefix: `${t.id}:` };
  const strategy = new RedisStreamsServer({ ...shared, group: GROUP, ...options });
  const client = new RedisStreamsClient(shared);
  t.defer(() => client.close());
  await lastValueFrom(client.emit('paid', 1));
  const warnings = [];
  strategy.on('warning', ({ message }) => warnings.push(message));
  return { module: await compile({ controllers: [Invoices], ...metadata }), strategy, warnings };
}

scenario('a hybrid app that never boots is warned, and its events wait', async (t) => {
  const heard = [];
  const options = { bootTimeout: '2s' };
  const { module, strategy, warnings } = await service(t, (n) => heard.push(n), { options });
  const app = module.createNestApplication();
  t.defer(() => app.close());
  app.connectMicroservice({ strategy });

  await app.startAllMicroservices();

  await until(() => warnings.some((message) => message.includes('call app.init()')));
  expect(heard).toEqual([]);
  await app.init();
  await until(() => heard.length === 1);
});

scenario('a server that listens once the shutdown has begun starts no handler', async (t) => {
  const heard = [];
  const { module, strategy, warnings } = await service(t, (n) => heard.push(n));
  const app = module.createNestApplication();
  app.connectMicroservice({ strategy });
  await app.init();
  await app.close();

  await app.startAllMicroservices();
  await strategy.close();

  expect(warnings).toContainEqual(expect.stringContaining('has begun to shut down'));
  expect(heard).toEqual([]);
});

for (const kind of ['plain', 'hybrid']) {
  scenario(`a ${kind} app's server and module stop their handlers together`, async (t) => {
    // Each handler runs until it is aborted, which the module does at once.
    const aborted = t.gate();
    let running = 0;
    const handler = t.handler({}, (_payload, { signal }) => {
      running++;
      signal.addEventListener('abort', () => aborted.open());
      return aborted.opened;
    });
    const { module, strategy } = await service(t, () => (running++, aborted.opened), {
      options: { shutdownTimeout: '1h' },
      imports: [t.module({ shutdownTimeout: 0 })],
      providers: [handler],
    });
    const app =
      kind === 'plain'
        ? module.createNestMicroservice({ strategy })
        : module.createNestApplication();
    await (kind === 'plain' ? app : (await app.init()).connectMicroservice({ strategy })).listen();
    await t.redis.xadd(t.stream, '*', 'order', '1');
    await until(() => running === 2);

    let isClosed = false;
    void app.close().then(() => (isClosed = true));

    await until(() => isClosed);
  });
}
