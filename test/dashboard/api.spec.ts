import { createServer } from 'node:http';
import { expect, test } from '@jest/globals';
import { Controller, Get, Injectable, Module, Scope, VersioningType } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { RedisMessagingDashboardModule } from 'nestjs-redis-messaging/dashboard';
import { Dashboard } from '../../libs/redis-messaging/src/dashboard/dashboard.js';
import { compile } from '../support/app.js';
import { decline, range } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';
import { ask, findAll, open } from './http.js';

const scenario = scenarios();
const ACTIONS = [
  'redrive',
  'discard',
  'pause',
  'resume',
  'seek',
  'remove',
  'retry',
  'skip',
  'cancel-job',
  'cancel-schedule',
  'run-repeat',
  'signal',
];

class Passwords {
  admin = 'secret';
}

@Module({ providers: [Passwords], exports: [Passwords] })
class AuthModule {}

@Injectable({ scope: Scope.REQUEST })
class AdminGuard {
  constructor(private readonly passwords: Passwords) {}

  canActivate(context) {
    return context.switchToHttp().getRequest().headers.cookie === this.passwords.admin;
  }
}

@Controller('orders')
class OrdersController {
  @Get()
  list() {
    return 'orders';
  }
}

async function serve(t, Adapter, options = {}, configure = (_nest) => {}) {
  const dashboard = RedisMessagingDashboardModule.forRoot({
    path: 'ops',
    guards: 'none',
    ...options,
  });
  const module = await compile({
    imports: [t.module(), dashboard],
    controllers: [OrdersController],
  });
  const nest = module.createNestApplication(new Adapter());
  configure(nest);
  const app = await t.start(nest);
  await nest.listen(0, '127.0.0.1');
  return { app, url: await nest.getUrl() };
}

const post = (url, headers = {}, body = '') =>
  ask(url, { method: 'POST', body, headers: { 'x-requested-with': 'test', ...headers } });
const isSubscribed = async (t, app) => (await app.pubsub.publish(t.channel, 'probe')) > 0;

async function withDeadLetters(t, count) {
  const worker = await t.boot([t.handler({ retries: 0 }, decline)]);
  await worker.addAll(t.stream, range(count));
  await worker.untilDeadLetters(t.stream, count);
  await worker.close();
}

test.each(
  [undefined, [], null, false, [undefined], [{}], [Passwords], [() => false]].map((guards) => [
    guards,
  ]),
)('it refuses to boot with guards: %p', (guards) => {
  expect(() => RedisMessagingDashboardModule.forRoot({ path: 'ops', guards })).toThrow(
    /"guards".* guard/,
  );
});

test('it refuses a missing path, a path with a parameter and a misspelt readOnly', () => {
  const boot = (options) => () =>
    RedisMessagingDashboardModule.forRoot({ guards: 'none', ...options });
  expect(boot({})).toThrow('"path" is required');
  expect(boot({ path: ':tenant/ops' })).toThrow('a plain path');
  expect(boot({ path: 'ops', readonly: true })).toThrow('Did you mean "readOnly"');
});

for (const Adapter of [ExpressAdapter, FastifyAdapter]) {
  const on = (name, body) => scenario(`${Adapter.name}: ${name}`, body);

  on('it works under a prefix, with or without a slash, past global enhancers', async (t) => {
    const broken = () => {
      throw new Error('A global enhancer ran.');
    };
    const { url } = await serve(t, Adapter, { path: '/admin/queues/' }, (nest) => {
      nest
        .setGlobalPrefix('api')
        .enableVersioning({ type: VersioningType.URI, defaultVersion: '1' });
      nest.useGlobalInterceptors({ intercept: broken }).useGlobalPipes({ transform: broken });
      nest.useGlobalFilters({ catch: broken });
    });

    for (const address of [`${url}/api/admin/queues`, `${url}/api/admin/queues/?a=/b`]) {
      const { text, headers } = await ask(address);
      expect(headers['content-security-policy']).toMatch(/^default-src 'none'/);
      const links = [...text.matchAll(/(?:href|src)="(.+?)"/g)].map(
        ([, link]) => new URL(link, address),
      );
      const answers = await Promise.all(
        [...links, `${url}/api/admin/queues?call=overview`].map((link) => ask(link)),
      );
      expect(
        answers.map((answer) => `${answer.status} ${answer.headers['content-type'].split(';')[0]}`),
      ).toEqual([
        '200 image/svg+xml',
        '200 text/css',
        '200 text/javascript',
        '200 application/json',
      ]);
    }
  });

  on('its calls work where the global prefix leaves its path out', async (t) => {
    const { url } = await serve(t, Adapter, {}, (nest) =>
      nest.setGlobalPrefix('api', { exclude: ['ops'] }),
    );
    const answers = [await ask(`${url}/ops`), await ask(`${url}/ops?call=overview`)];
    expect(answers.map(({ status }) => status)).toEqual([200, 200]);
  });

  on("a search's terms are read from the body, whoever has parsed it", async (t) => {
    const { app, url } = await serve(t, Adapter);
    await app.addAll(t.stream, ['Ada', 'Bob']);
    for (const type of ['text/plain;charset=UTF-8', 'application/json']) {
      const items = await findAll(`${url}/ops`, t.stream, 'ada', { 'content-type': type });
      expect(items).toMatchObject([{ payload: { line: 'Ada' } }]);
    }
  });

  on("at the root, it leaves the app's routes alone", async (t) => {
    const { url } = await serve(t, Adapter, { path: '/' });
    expect((await ask(url)).text).toContain('src="?asset=app.js"');
    expect((await ask(`${url}/orders`)).text).toBe('orders');
  });

  on("its guards and the app's cover the page, assets, API and live tail", async (t) => {
    const { url } = await serve(
      t,
      Adapter,
      { guards: [AdminGuard], imports: [AuthModule] },
      (nest) =>
        nest.useGlobalGuards({ canActivate: (context) => !context.getArgs()[0].headers.banned }),
    );
    for (const path of ['', '/', '?asset=app.js', '?call=overview', '/?call=tail&pattern=none']) {
      const statuses = [];
      for (const headers of [{}, { cookie: 'secret', banned: '1' }, { cookie: 'secret' }])
        statuses.push((await open(`${url}/ops${path}`, { headers })).destroy().statusCode);
      expect([path, ...statuses]).toEqual([path, 403, 403, 200]);
    }
    expect((await post(`${url}/ops?call=redrive&stream=${t.stream}`)).status).toBe(403);
  });

  on('another site can trigger nothing, even with CORS on', async (t) => {
    await withDeadLetters(t, 2);
    const { app, url } = await serve(t, Adapter, {}, (nest) => nest.enableCors({ origin: true }));
    const discard = `${url}/ops?call=discard&stream=${t.stream}&confirm=true`;
    const refused = [
      await post(discard, { 'sec-fetch-site': 'cross-site' }),
      await post(discard, { 'sec-fetch-site': 'same-site' }),
      await post(discard, { origin: 'http://other.example' }),
      await post(discard, { origin: 'null' }),
      await ask(discard, { method: 'POST' }),
      await ask(discard),
    ];
    expect(refused.map(({ status }) => status)).toEqual([403, 403, 403, 403, 403, 404]);
    expect(await app.admin.deadLetters(t.stream)).toHaveLength(2);
    expect((await post(discard, { origin: url })).text).toBe('2');
  });

  on(
    'a stalled live tail drops messages, says so, and does not hold up the shutdown',
    async (t) => {
      const { app, url } = await serve(t, Adapter);
      const tail = () => open(`${url}/ops?call=tail&pattern=${t.channel}`);
      const [slow, stalled] = [await tail(), await tail()];
      for (const response of [slow, stalled])
        t.defer(() => response.on('error', () => {}).destroy());
      await until(() => isSubscribed(t, app));
      const seen = t.collect(app.pubsub.observePattern(t.channel));
      await Promise.all(range(800).map(() => app.pubsub.publish(t.channel, 'x'.repeat(19_000))));
      await until(() => seen.length >= 800);

      let text = '';
      slow.on('error', () => {}).on('data', (chunk) => (text += chunk));
      await until(() => text.includes('too fast to show'));
      expect(text.length).toBeLessThan(800 * 19_000);
      await app.close();
      await until(() => slow.destroyed);
    },
  );
}

scenario('read-only refuses every action on the server', async (t) => {
  await withDeadLetters(t, 1);
  const { app, url } = await serve(t, ExpressAdapter, { readOnly: 'true' });
  const before = await app.admin.stats(t.stream);
  for (const action of ACTIONS) {
    const { status, text } = await post(
      `${url}/ops?call=${action}&stream=${t.stream}&group=${GROUP}`,
    );
    expect([status, text]).toEqual([403, '{"message":"This dashboard is read-only."}']);
  }
  expect(await app.admin.stats(t.stream)).toEqual(before);
});

scenario('the script carries the licence of Preact, and no other file is served', async (t) => {
  const { url } = await serve(t, ExpressAdapter);
  expect((await ask(`${url}/ops?asset=app.js`)).text).toMatch(
    /includes Preact[^]*Jason Miller[^]*Permission is hereby granted/,
  );
  expect((await ask(`${url}/ops?asset=main.tsx`)).status).toBe(404);
});

scenario('bad input is refused in words that name no method', async (t) => {
  await withDeadLetters(t, 1);
  const { url } = await serve(t, ExpressAdapter);
  const answers = [
    await post(`${url}/ops?call=seek&stream=${t.stream}&group=${GROUP}&to=soon`),
    await post(`${url}/ops?call=skip&stream=${t.stream}&group=${GROUP}&key=&confirm=true`),
    await post(`${url}/ops?call=signal&stream=${t.stream}&name=a&id=1`, {}, '{"payload":"{"}'),
    await ask(`${url}/ops?call=message&stream=${t.stream}&id=${'x'.repeat(257)}`),
    await post(`${url}/ops?call=find&stream=${t.stream}`),
    await post(`${url}/ops?call=find`, {}, '[1]'),
    await post(`${url}/ops?call=find`, {}, JSON.stringify({ term: 'x'.repeat(2 ** 20) })),
    await post(`${url}/ops?call=signal&stream=${t.stream}&name=a&id=1&confirm=true`),
    await ask(`${url}/ops?call=overview&after=x`),
  ];
  for (const { status, text } of answers)
    expect([status, text]).toEqual([400, expect.not.stringContaining('RedisMessagingAdmin')]);
});

scenario('an empty selection is refused, and never means every letter', async (t) => {
  await withDeadLetters(t, 1);
  const { app, url } = await serve(t, ExpressAdapter);
  for (const selection of ['ids=', 'group=', 'cause=', 'id=1-0'])
    expect(
      (await post(`${url}/ops?call=discard&stream=${t.stream}&confirm=true&${selection}`)).status,
    ).toBe(400);
  expect(await app.admin.deadLetters(t.stream)).toHaveLength(1);
});

scenario(
  'the core runs on node:http, where a tail ends with its reader or with close',
  async (t) => {
    const app = await t.boot();
    const dashboard = new Dashboard(app);
    const server = createServer(
      (request, response) => void dashboard.handle(request, response, request.url.split('?')[0]),
    );
    await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
    t.defer(() => server.close());
    const url = `http://127.0.0.1:${server.address().port}`;
    expect((await ask(`${url}?call=tail`)).status).toBe(400);

    for (const end of [(response) => response.destroy(), () => dashboard.close()]) {
      const response = (await open(`${url}?call=tail&pattern=${t.channel}`)).on('error', () => {});
      await until(() => isSubscribed(t, app));
      end(response);
      await until(async () => !(await isSubscribed(t, app)));
    }
  },
);
