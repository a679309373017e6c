import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect } from '@jest/globals';
import { Controller } from '@nestjs/common';
import { MessagePattern, Payload } from '@nestjs/microservices';
import { NodeSDK, tracing } from '@opentelemetry/sdk-node';
import {
  bytesCodec,
  DeadLetterHandler,
  defineSignal,
  defineStream,
  QueueHandler,
  RedisQueues,
  StreamBatchHandler,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-messaging/microservices';
import { Inbox, Outbox } from 'nestjs-redis-messaging/postgres';
import { interval, lastValueFrom, map, take, toArray } from 'rxjs';
import { ask, askFor, findAll } from '../dashboard/http.js';
import { serveDashboard } from '../dashboard/serve.js';
import { compile } from '../support/app.js';
import { BY_GROUP, LONG, untilState, untilSuspended } from '../support/flows.js';
import { recorder, streamHandler } from '../support/handlers.js';
import { ownPostgres } from '../support/postgres.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';
import { NEW_KEY, WRITES_NEW } from './keys.js';

const spans = new tracing.InMemorySpanExporter();
const sdk = new NodeSDK({
  autoDetectResources: false,
  sampler: new tracing.AlwaysOnSampler(),
  spanProcessors: [new tracing.SimpleSpanProcessor(spans)],
  metricReaders: [],
  logRecordProcessors: [],
});
beforeAll(() => sdk.start());
afterAll(() => sdk.shutdown());

const scenario = scenarios();

/** No base64 has a "!", so none is a mark by chance. */
const mark = (what) => `MARK!${what}`;
const marksIn = (text) => [...new Set<string>(text.match(/MARK![\w-]+/g))].sort();
const fail = (what, Kind = Error) => {
  throw new Kind(mark(what), { cause: new Error(mark(`${what}-cause`)) });
};

const packed = defineSignal('orders', 'packed');
const paid = defineSignal('orders', 'paid');
const Bytes = defineStream('bytes', { codec: bytesCodec, field: 'data' });
const Flat = defineStream('flat', { format: 'fields' });
const Typed = defineStream('typed', { types: ['placed'] });
const Public = defineStream('public', { encrypt: false });

/** Runs every feature that stores a value, and leaves some of each unfinished. Each handler must get its values. */
async function runEverything(t, redact?) {
  const server = await t.server({ aof: true });
  const redis = t.client(server.url);
  const db = await ownPostgres(t);
  const module = { connection: server.url, lease: 1000, ...WRITES_NEW };
  const seen = [];
  const see = (...values) => void seen.push(JSON.stringify(values));

  const orders = streamHandler('orders', { ...BY_GROUP, backoff: 0 }, async (order, ctx) => {
    const caught = await ctx.step('gift', () => fail('caught')).catch(({ message }) => message);
    const spent = await ctx
      .step('mail', () => fail('spent'), { retries: 1, backoff: 0 })
      .catch(({ cause }) => cause.message);
    await ctx.progress(mark('progress'));
    const parts = await ctx.children('parts', 'parts', [mark('child'), 'fails'], BY_GROUP);
    const undo = (charge) => see('undone', charge);
    const charge = await ctx.step('charge', () => mark('step'), { undo });
    const signal = await ctx.waitFor('packed', packed.for(ctx.key), LONG);
    const any = await ctx.waitForAny('paid', [paid.for(ctx.key)], LONG);
    const booked = await db.transaction((tx) => inbox.once(tx, ctx, 'book', () => mark('inbox')));
    see(order, ctx.headers.user, charge, caught, spent, signal, any, booked);
    see(parts.map(({ value, reason }) => value ?? reason.error.message));
    if (ctx.key === 'refused') fail('decision', UnrecoverableError);
    if (ctx.attempt === 1) fail('retry');
    return mark('result');
  });
  const providers = [
    orders,
    streamHandler('parts', { ...BY_GROUP, retries: 0 }, (part) =>
      part === 'fails' ? fail('child-error') : `${part}-result`,
    ),
    streamHandler(
      'down',
      { ...BY_GROUP, backoff: '1h', breaker: { minimumRuns: 1, openFor: '1h' } },
      () => fail('breaker'),
    ),
    streamHandler(Bytes, BY_GROUP, (bytes) => see(bytes.toString('latin1'))),
    streamHandler(Flat, BY_GROUP, (fields) => see(fields)),
    streamHandler(Typed.types.placed, BY_GROUP, (event) => see(event)),
    recorder(StreamBatchHandler('events', BY_GROUP), (members) =>
      see(members.map(({ payload }) => payload)),
    ),
    recorder(QueueHandler('mails'), (job) => see(job)),
    recorder(DeadLetterHandler('orders', BY_GROUP), ({ payload, error, steps }) =>
      see('letter', payload, error.message, steps.packed),
    ),
  ];
  const { app, url } = await serveDashboard(t, providers, {
    module,
    imports: [db.module()],
    redact,
  });
  const { streams, admin } = app;
  const [outbox, inbox, queues] = [Outbox, Inbox, RedisQueues].map((token) => app.nest.get(token));

  const submit = (key) =>
    streams.submit('orders', mark('payload'), {
      ...BY_GROUP,
      key,
      headers: { user: mark('header') },
    });
  const [done, refused, waiting] = await Promise.all(['done', 'refused', 'waiting'].map(submit));
  await untilSuspended(app, 'orders', 3);
  for (const key of ['done', 'refused']) {
    await streams.signal(packed.for(key), mark('signal'));
    await db.transaction((tx) => outbox.signal(tx, paid.for(key), mark('outbox-signal')));
  }
  await streams.signal(packed.for('waiting'), mark('signal'));
  await streams.add(Bytes, Buffer.from(`${mark('bytes')} \xff`, 'latin1'));
  await streams.add(Flat, { card: mark('flat') });
  await streams.add(Typed.types.placed, mark('typed'));
  await streams.add(Public, 'in the clear');
  await streams.add('down', mark('payload'));
  await streams.schedule('events', mark('schedule'), { delay: 1 });
  await streams.schedule('events', mark('later'), { delay: '1h', debounceKey: 'cart' });
  await streams.repeat('ticks', mark('repeat'), { name: 'often', every: '1h' });
  await queues.push('mails', mark('queue'));
  await queues.push('unread', mark('queue'));
  const heard = await new Promise((resolve) => {
    const values = t.collect(app.pubsub.observe('news', { onSubscribed: () => resolve(values) }));
  });
  const writeRows = (tx) =>
    Promise.all([
      outbox.add(tx, 'events', mark('outbox')),
      outbox.schedule(tx, 'events', mark('outbox-schedule'), { delay: 1 }),
      outbox.submit(tx, 'parts', mark('outbox-job'), BY_GROUP),
      outbox.signal(tx, paid.for('nobody'), mark('outbox-signal')),
      outbox.publish(tx, 'news', mark('broadcast')),
    ]);
  await db.transaction(async (tx) => {
    await writeRows(tx);
    // The relay deletes the rows, so the dump gets copies.
    await tx.query(`CREATE TABLE ${db.schema}.copies AS SELECT * FROM ${db.schema}.outbox`);
  });
  await redis.set('blocked', 'a key of another type');
  await db.transaction((tx) => outbox.add(tx, 'blocked', mark('set-aside')));

  see(await done.result(), (await untilState(refused, 'failed')).error.message);
  see((await waiting.status()).progress, await requestThrough(t, module));
  const { payload: setAside } = await until(async () => (await admin.outbox.setAside())[0]);
  const { commonestError } = await until(async () => {
    const [group] = (await admin.describe('down')).groups;
    return group.state === 'tripped' && group;
  });
  see(setAside, commonestError, await until(() => heard[0]));
  const expected = `breaker breaker-cause broadcast bytes caught child-error child-result decision flat header
    inbox outbox outbox-schedule outbox-signal payload progress queue reply result schedule set-aside
    signal spent step typed`;
  const missing = () =>
    expected.split(/\s+/).filter((what) => !marksIn(seen.join()).includes(mark(what)));
  await until(() => missing().length === 0).catch(() => expect(missing()).toEqual([]));
  await until(() => seen.includes(JSON.stringify(['undone', mark('step')])));
  await until(() =>
    seen.includes(JSON.stringify(['letter', ...['payload', 'decision', 'signal'].map(mark)])),
  );
  // A consumer's report has its latest errors.
  await until(async () => (await redis.hvals(`{down}:activity:${GROUP}`)).join().includes('Error'));

  const read = async (call) => {
    const { status, text } = await askFor(url, call);
    expect([call, status]).toEqual([call, 200]);
    return text;
  };
  const calls = [
    'overview',
    'set-aside',
    'waiting?stream=unread',
    ...['orders', 'parts', 'down', 'events', 'ticks'].flatMap((stream) =>
      ['stream', 'causes', 'letters', 'entries', 'upcoming'].map(
        (call) => `${call}?stream=${stream}`,
      ),
    ),
    `pending?stream=down&group=${GROUP}`,
    `pending?stream=orders&group=${GROUP}&state=suspended`,
    'find?stream=orders&term=done',
    ...[done, refused, waiting].map(({ id }) => `message?stream=orders&id=${id}`),
  ];
  const answers = (await Promise.all(calls.map(read))).join();
  return { server, db, app, url, answers };
}

/** A reply in parts and a failed request, over the microservices transport. */
async function requestThrough(t, options) {
  @Controller()
  class Prices {
    @MessagePattern('price')
    price(@Payload() item) {
      if (item === 'none') fail('request-error');
      return interval(5).pipe(
        take(3),
        map(() => item),
      );
    }
  }
  const strategy = new RedisStreamsServer({ ...options, group: GROUP });
  const service = (await compile({ controllers: [Prices] })).createNestMicroservice({ strategy });
  t.defer(() => service.close());
  await service.listen();
  const client = new RedisStreamsClient(options);
  t.defer(() => client.close());
  const send = (item) => lastValueFrom(client.send('price', item).pipe(toArray()));
  await expect(send('none')).rejects.toMatchObject({ status: 'error' });
  return send(mark('reply'));
}

scenario.ownServer(
  'no value is in the clear in Redis, Postgres, a span or the dashboard',
  async (t) => {
    const { server, db, app, url, answers } = await runEverything(t);
    expect(await findAll(url, 'orders', 'done')).toHaveLength(1);
    expect(await findAll(url, 'orders', 'MARK')).toEqual([]);
    expect((await ask(url)).text).toContain('data-searches-text="false"');
    expect((await askFor(url, `find?stream=orders&text=MARK`)).status).toBe(400);
    expect((await app.admin.find('orders', { text: 'mark!PAYLOAD' })).matches).toHaveLength(3);
    expect((await app.admin.find('orders', { text: 'enc:' })).matches).toEqual([]);

    const folder = join(server.dir, 'appendonlydir');
    const file = readdirSync(folder)
      .map((name) => readFileSync(join(folder, name), 'latin1'))
      .join();
    const dump = await db.server.run('pg_dump', [db.server.url]);
    const traced = JSON.stringify(
      spans
        .getFinishedSpans()
        .map(({ name, attributes, status, events }) => [name, attributes, status, events]),
    );
    for (const [place, text, proof] of [
      ['Redis', file, '"in the clear"'],
      ['Postgres', dump, 'enc:new:'],
      ['spans', traced, 'UNRECOVERABLE'],
      ['the dashboard', answers, '(hidden)'],
    ]) {
      expect([place, marksIn(text), text.includes(proof)]).toEqual([place, [], true]);
      expect(text).not.toContain(NEW_KEY);
    }
    expect(JSON.stringify(t.logs)).not.toContain(NEW_KEY);
  },
);

scenario.ownServer(
  'the dashboard shows what "redact" gives of each value, and then searches text',
  async (t) => {
    const redact = (value, { stream, kind }) => {
      if (stream === 'parts' && kind === 'error') return Promise.reject(new Error('async'));
      if (stream === 'parts') throw new Error(JSON.stringify(value));
      return marksIn(JSON.stringify(value))
        .map((each) => `${stream}/${kind}/${each.slice(5)}`)
        .join(' ');
    };
    const { url, answers } = await runEverything(t, redact);
    expect(marksIn(answers)).toEqual([]);
    for (const shown of `orders/payload/payload orders/headers/header orders/step/step orders/step/signal
    orders/result/result orders/progress/progress orders/error/decision orders/error/spent down/error/breaker
    events/payload/later ticks/payload/repeat unread/payload/queue blocked/payload/set-aside`.split(
      /\s+/,
    ))
      expect(answers).toContain(shown);
    expect(answers).toContain('threw');
    expect(answers).toContain('must not be async');
    expect(await findAll(url, 'orders', 'MARK')).toHaveLength(3);
  },
);

scenario('"redact" gets no value under another stream\'s name or as another kind', async (t) => {
  const Flat = defineStream(t.stream, { format: 'fields' });
  const orders = t.handler({ retries: 0 }, async (_, ctx) => {
    await ctx.step('charge', () => mark('step'));
    fail('error');
  });
  const alerts = recorder(DeadLetterHandler(t.stream, { ...BY_GROUP, retries: 0 }), () =>
    fail('alert'),
  );
  const given = { payload: [], headers: [] };
  const streams = new Set();
  const redact = (value, { stream, kind }) => {
    streams.add(stream);
    given[kind]?.push(value);
  };
  const { app, url } = await serveDashboard(t, [orders, alerts], { module: WRITES_NEW, redact });
  const headers = { user: mark('header') };
  await app.streams.add(t.stream, mark('payload'), { headers });
  await app.streams.add(Flat, { card: mark('payload') }, { headers });
  const letters = `{${t.stream}}:dlq`;
  await app.untilDeadLetters(letters, 2);
  for (const stream of [t.stream, letters]) {
    for (const call of ['entries', 'letters'])
      await askFor(url, `${call}?stream=${encodeURIComponent(stream)}`);
  }
  expect(marksIn(JSON.stringify(given.headers))).toEqual([mark('header')]);
  expect(marksIn(JSON.stringify(given.payload))).toEqual([mark('payload')]);
  expect([...streams]).toEqual([t.stream]);
});
