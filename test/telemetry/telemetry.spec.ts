import { afterAll, beforeAll, describe, expect } from '@jest/globals';
import { context, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { NodeSDK, tracing } from '@opentelemetry/sdk-node';
import {
  DeadLetterHandler,
  defineStream,
  QueueHandler,
  RedisQueues,
  RetryLaterError,
  StreamBatchHandler,
} from 'nestjs-redis-messaging';
import { defer, of } from 'rxjs';
import { freePort } from '../../tools/redis/index.js';
import { read } from '../docs/pages.js';
import { breakableRedis } from '../support/breakable-redis.js';
import {
  BY_GROUP,
  LONG,
  partHandler,
  partsOf,
  signalOf,
  untilSuspended,
} from '../support/flows.js';
import { broadcastHandler, decline, range, recorder, streamHandler } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { ownPostgres } from '../support/postgres.js';
import { scenarios } from '../support/suite.js';
import { TOPOLOGY } from '../support/topology.js';
import { until } from '../support/until.js';

const TRACE_ID = '4bf92f3577b34da6a3ce929d0e0e4736';
const TRACEPARENT = `00-${TRACE_ID}-00f067aa0ba902b7-01`;
const DROPPED = 'redis_messaging_dropped_broadcasts_total';

const ended = [];
let sdk;
let port;

/** Keeps every span, and throws for those of a stream whose name asks for it. */
const processor = {
  onStart(span) {
    if (span.name.endsWith('broken-start')) throw new Error('broken processor');
  },
  onEnd(span) {
    if (span.name.endsWith('broken-end')) throw new Error('broken processor');
    ended.push(span);
  },
  forceFlush: async () => {},
  shutdown: async () => {},
};

beforeAll(async () => {
  port = await freePort();
  const exporter = new PrometheusExporter({ host: '127.0.0.1', port, preventServerStart: true });
  sdk = new NodeSDK({
    autoDetectResources: false,
    sampler: new tracing.AlwaysOnSampler(),
    spanProcessors: [processor],
    metricReaders: [exporter],
    logRecordProcessors: [],
  });
  sdk.start();
  await exporter.startServer();
});

afterAll(() => sdk.shutdown());

const scenario = scenarios();

const named = (name) => ended.filter((span) => span.name === name);
const spans = (name, count = 1) => until(() => named(name).length >= count && named(name));
const idOf = (span) => span.spanContext().spanId;
const parentOf = (span) => span.parentSpanContext?.spanId;

let lastScrape = Promise.resolve();

/** Scrapes take turns. One that overlaps another shares its reading, which may be from before it. */
function scrape() {
  return (lastScrape = lastScrape.then(readMetrics, readMetrics));
}

async function readMetrics() {
  const response = await fetch(`http://127.0.0.1:${port}/metrics`, {
    headers: { connection: 'close' },
  });
  return (await response.text()).split('\n');
}

/** The names in the docs that a scrape lacks. */
function missingFrom(lines) {
  const scraped = new Set(lines.join('\n').match(/\w+/g));
  return read('docs/operating/telemetry.md')
    .match(/\b(redis_)?messaging_\w+/g)
    .filter((name) => !scraped.has(name));
}

/** The values of a metric's series whose labels hold all of the given values. */
const valuesOf = (lines, metric, ...labels) =>
  lines
    .filter((line) => line.startsWith(`${metric}{`))
    .filter((line) => labels.every((label) => line.includes(`="${label}"`)))
    .map((line) => Number(line.split(' ').at(-1)));

scenario(
  'one trace spans the waits and the children, and a suspended message is not stuck',
  async (t) => {
    const Packed = signalOf(t);
    const app = await t.boot([
      partHandler(t, {}, (n) => n),
      t.handler({}, async (_, ctx) => {
        await ctx.waitFor('packed', Packed.for(1), LONG);
        return ctx.children('parts', partsOf(t), [1, 2], BY_GROUP);
      }),
    ]);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);
    await untilSuspended(app, t.stream);
    const lines = await scrape();
    const gauges = ['suspended', 'pending', 'lag', 'oldest_pending_age'].map((name) =>
      valuesOf(lines, `redis_messaging_group_${name}`, t.stream),
    );
    expect(gauges).toEqual([[1], [0], [0], [0]]);
    const ofVersion1 = (all) => valuesOf(all, 'redis_messaging_group_versions', t.stream, '1');
    expect(ofVersion1(lines)).toEqual([1]);
    await app.streams.signal(Packed.for(1));
    expect((await job.result()).map(({ value }) => value)).toEqual([1, 2]);
    expect(ofVersion1(await scrape())).toEqual([0]);

    const [[submit], [child], runs] = [
      named(`submit ${t.stream}`),
      named(`child ${partsOf(t)}`),
      await spans(`process ${t.stream}`, 2),
    ];
    expect(new Set(runs.map(parentOf))).toEqual(new Set([idOf(submit)]));
    expect(parentOf(child)).toBe(idOf(runs[1]));
    expect(named(`process ${partsOf(t)}`).map(parentOf)).toEqual([idOf(child), idOf(child)]);
    expect(runs.filter(({ status }) => status.code === SpanStatusCode.ERROR)).toEqual([]);
  },
);

scenario('every retry, the dead letter and a redrive join the trace of the add', async (t) => {
  const active = [];
  const Handler = t.handler({ retries: 1, backoff: 0 }, () => {
    if (active.push(trace.getActiveSpan()) <= 2) decline();
  });
  const Letters = recorder(DeadLetterHandler(t.stream, { group: GROUP }));
  const app = await t.boot([Handler, Letters]);

  const id = await app.streams.add(t.stream, 1, { headers: { tenant: 'ada' } });
  const [letter] = await spans(`process {${t.stream}}:dlq`);
  await app.admin.redrive(t.stream);

  const runs = await spans(`process ${t.stream}`, 3);
  const [add] = named(`add ${t.stream}`);
  expect([...runs, letter].map(parentOf)).toEqual(Array(4).fill(idOf(add)));
  expect(active.map(idOf)).toEqual(runs.map(idOf));
  expect([add.kind, runs[0].kind]).toEqual([SpanKind.PRODUCER, SpanKind.CONSUMER]);
  expect(runs.map(({ status }) => status)).toEqual([
    { code: SpanStatusCode.ERROR, message: 'card declined' },
    { code: SpanStatusCode.ERROR, message: 'card declined' },
    { code: SpanStatusCode.UNSET },
  ]);
  const common = {
    'messaging.system': 'redis',
    ...(TOPOLOGY === 'sentinel'
      ? { 'server.address': t.connection.name }
      : { 'server.address': '127.0.0.1', 'server.port': expect.any(Number) }),
    'messaging.destination.name': t.stream,
    'messaging.message.id': id,
  };
  expect(add.attributes).toEqual({
    ...common,
    'messaging.operation.name': 'add',
    'messaging.operation.type': 'send',
  });
  expect(runs[1].attributes).toEqual({
    ...common,
    'messaging.operation.name': 'process',
    'messaging.operation.type': 'process',
    'messaging.consumer.group.name': GROUP,
    'redis_messaging.attempt': 2,
    'error.type': 'Error',
  });
  expect(Handler.calls[0].ctx.headers).toEqual({
    tenant: 'ada',
    traceparent: `00-${add.spanContext().traceId}-${idOf(add)}-01`,
  });
});

scenario('a scheduled message takes its trace and baggage into an Observable', async (t) => {
  const seen = [];
  const look = () =>
    of(seen.push(idOf(trace.getActiveSpan()), propagation.getActiveBaggage().getEntry('user')));
  const app = await t.boot([t.handler({}, () => defer(look))]);
  const baggage = propagation.createBaggage({ user: { value: 'ada' } });

  await context.with(propagation.setBaggage(context.active(), baggage), () =>
    app.streams.schedule(t.stream, 1, { delay: 1 }),
  );

  const [run] = await spans(`process ${t.stream}`);
  expect(parentOf(run)).toBe(idOf((await spans(`schedule ${t.stream}`))[0]));
  expect(seen).toEqual([idOf(run), { value: 'ada' }]);
});

scenario('a batch links to each member, and counts only the member that failed', async (t) => {
  const Batch = recorder(
    StreamBatchHandler(t.stream, { group: GROUP, size: 3, wait: '30s', retries: 0 }),
    (members) => members[1].fail(new RangeError('too much')),
  );
  const app = await t.boot([Batch]);
  await app.addAll(t.stream, range(3));

  const [batch] = await spans(`process ${t.stream}`);
  expect(parentOf(batch)).toBeUndefined();
  expect(batch.links.map((link) => link.context.spanId)).toEqual(
    named(`add ${t.stream}`).map(idOf),
  );
  expect(batch.attributes['messaging.batch.message_count']).toBe(3);
  const lines = await scrape();
  expect(valuesOf(lines, 'messaging_client_consumed_messages_total', t.stream)).toEqual([3]);
  expect(valuesOf(lines, 'redis_messaging_failed_messages_total', t.stream)).toEqual([1]);
});

scenario("another program's trace is joined, even by a message that is invalid", async (t) => {
  const app = await t.boot([t.handler()]);
  await app.streams.add(t.stream, 1, { headers: { Traceparent: TRACEPARENT } });
  await t.redis.xadd(t.stream, '*', 'order', '2', 'traceparent', TRACEPARENT);
  await t.redis.xadd(t.stream, '*', '_payload', '{', 'traceparent', TRACEPARENT);
  await t.redis.xadd(t.stream, '*', '_payload', '4', '_headers', '{"traceparent":7}');
  await t.redis.xadd(t.stream, '*', '_payload', '5', '_headers', '{');

  const runs = await spans(`process ${t.stream}`, 5);
  expect(runs.map((run) => [run.parentSpanContext?.traceId, run.attributes['error.type']])).toEqual(
    [
      [TRACE_ID, undefined],
      [TRACE_ID, undefined],
      [TRACE_ID, 'INVALID_MESSAGE'],
      [undefined, undefined],
      [undefined, 'INVALID_MESSAGE'],
    ],
  );
});

scenario('a timeout is a failure, a postponement is none, and an expiry is no run', async (t) => {
  const Handler = t.handler({ retries: 0, timeout: 50 }, (_payload, { signal }) => {
    if (Handler.calls.length === 1) throw new RetryLaterError(1);
    return new Promise((resolve) => signal.addEventListener('abort', resolve));
  });
  const app = await t.boot([Handler]);
  await t.redis.xadd(t.stream, '*', '_payload', '0', '_expires', '1000000000000');
  await app.streams.add(t.stream, 1);

  await app.untilDeadLetters(t.stream, 1);
  expect(named(`process ${t.stream}`).map((run) => run.attributes['error.type'])).toEqual([
    undefined,
    'HANDLER_TIMEOUT',
  ]);
});

scenario('what has no envelope, or no room, goes out as it does with no SDK', async (t) => {
  const app = await t.boot([], { maxMessageBytes: 1024 });
  const heard = t.collect(app.pubsub.observe(t.channel));
  const flat = defineStream(t.stream, { format: 'fields' });
  const large = 'x'.repeat(1000);

  await app.nest.get(RedisQueues).push(`${t.id}-jobs`, 'job');
  await app.pubsub.publish(t.channel, 'refresh');
  await app.streams.add(flat, { order: 1 });
  await app.streams.add(defineStream(t.stream, { field: 'data' }), 2);
  await app.streams.add(t.stream, large);
  await app.streams.add(flat, { order: 3 }, { headers: {} });

  expect(await t.redis.lrange(`${t.id}-jobs`, 0, -1)).toEqual(['job']);
  expect((await until(() => heard[0])).payload).toBe('refresh');
  expect((await t.redis.xrange(t.stream, '-', '+')).map(([, fields]) => fields)).toEqual([
    ['order', '1'],
    ['data', '2'],
    ['_payload', `"${large}"`],
    ['order', '3', '_headers', expect.stringContaining('traceparent')],
  ]);
});

for (const fault of ['broken-start', 'broken-end']) {
  scenario(`a span processor with a ${fault} fails no message, and is told once`, async (t) => {
    const app = await t.boot();
    const [stream, handled] = [`${t.id}-${fault}`, []];
    await app.streams.consume(stream, { group: GROUP }, (payload) => handled.push(payload));

    await app.addAll(stream, range(3));

    await until(async () => (await app.admin.describe(stream)).groups[0].finished === 3);
    expect(handled).toEqual(range(3));
    expect(app.eventsOf('error')).toMatchObject([{ type: 'error', during: 'recording telemetry' }]);
  });
}

scenario('a scrape has the right values, under every name that the docs use', async (t) => {
  const gate = t.gate();
  const Handler = t.handler({ retries: 0 }, (payload) =>
    payload === 'bad' ? decline() : payload === 'slow' && gate.opened,
  );
  const queue = `${t.id}-emails`;
  const app = await t.boot([
    Handler,
    recorder(QueueHandler(queue)),
    broadcastHandler(`${t.channel}:*`),
  ]);
  await app.addAll(t.stream, ['good', 'bad']);
  await t.drained();
  await app.streams.add(t.stream, 'slow');
  await until(() => Handler.calls.length === 3);
  await t.redis.xgroup('CREATE', t.stream, 'audit', '0');
  await app.admin.pause(t.stream, { group: 'audit' });
  await expect(app.streams.add(t.stream, NaN)).rejects.toThrow('NaN');
  await app.nest.get(RedisQueues).push(queue, 1);
  await spans(`process ${queue}`);

  const lines = await scrape();
  const of = (metric, ...labels) => valuesOf(lines, metric, t.stream, ...labels);
  expect(of('messaging_client_sent_messages_total')).toEqual([3, 1]);
  expect(of('messaging_client_sent_messages_total', 'INVALID_PAYLOAD')).toEqual([1]);
  expect(of('messaging_client_consumed_messages_total', GROUP)).toEqual([2]);
  expect(of('messaging_process_duration_count', GROUP)).toEqual([1, 1]);
  expect(of('redis_messaging_failed_messages_total', GROUP, 'Error')).toEqual([1]);
  expect(of('redis_messaging_dead_lettered_messages_total', GROUP, 'failed')).toEqual([1]);
  const gauges = (group) =>
    ['lag', 'pending', 'dead_letters', 'consumers', 'paused'].flatMap((name) =>
      of(`redis_messaging_group_${name}`, group),
    );
  expect([gauges(GROUP), gauges('audit')]).toEqual([
    [0, 1, 1, 1, 0],
    [3, 0, 0, 0, 1],
  ]);
  const [age] = of('redis_messaging_group_oldest_pending_age', GROUP);
  expect(age).toBeGreaterThan(0);
  expect(age).toBeLessThanOrEqual((Date.now() - Handler.calls[2].ctx.timestamp.getTime()) / 1000);
  expect(valuesOf(lines, 'messaging_client_sent_messages_total', queue, 'push')).toEqual([1]);
  expect(valuesOf(lines, 'redis_messaging_group_consumers', queue)).toEqual([1]);

  expect(missingFrom(lines).filter((name) => !name.includes('outbox'))).toEqual([]);
});

scenario("tenants' streams past the limit share a label, and crowd out no handler", async (t) => {
  const app = await t.boot([t.handler()]);
  await Promise.all(range(120).map((tenant) => app.streams.add(`${t.id}-tenant-${tenant}`, 1)));
  await app.streams.add(t.stream, 1);

  const lines = await scrape();
  const sent = 'messaging_client_sent_messages_total';
  const ofTenants = lines.filter((line) => line.includes(`${t.id}-tenant-`));
  expect(valuesOf(ofTenants, sent)).toHaveLength(99);
  expect([valuesOf(lines, sent, '_OTHER'), valuesOf(lines, sent, t.stream)]).toEqual([[21], [1]]);
  expect(app.eventsOf('warning').filter(({ message }) => /_OTHER/.test(message))).toHaveLength(1);
});

scenario('gauges follow a stream whose handler has stopped, and a removed group', async (t) => {
  const app = await t.boot();
  const lag = async () => valuesOf(await scrape(), 'redis_messaging_group_lag', t.stream);
  const running = await app.streams.consume(t.stream, { group: GROUP }, () => {});
  expect(await lag()).toEqual([0]);

  await running.stop();
  await app.addAll(t.stream, range(2));
  expect(await lag()).toEqual([2]);

  await app.admin.removeGroup(t.stream, { group: GROUP, confirm: true });
  expect(await lag()).toEqual([0]);
});

scenario.ownServer('gauges show which stream fills Redis', async (t) => {
  const { url } = await t.server({ args: ['--maxmemory', '10mb'] });
  const trimmed = `${t.id}-trimmed`;
  const app = await t.boot([t.handler(), streamHandler(trimmed, { group: GROUP })], {
    connection: url,
    retention: { [trimmed]: { maxAge: '1d' } },
  });
  await app.addAll(t.stream, Array(50).fill('x'.repeat(2 ** 20 / 50)));
  const lines = await scrape();
  const gauge = (name, stream) => valuesOf(lines, `redis_messaging_stream_${name}`, stream)[0];

  expect([gauge('keeps_all', t.stream), gauge('keeps_all', trimmed)]).toEqual([1, 0]);
  expect(gauge('memory_share', t.stream)).toBeCloseTo(0.1, 2);
  expect(gauge('memory_share', trimmed)).toBe(0);
  expect(gauge('redis_fullness', trimmed)).toBeGreaterThan(0.1);
});

scenario.ownServer(
  "a row of the outbox shows in the gauges, and carries its caller's trace",
  async (t) => {
    const db = await ownPostgres(t);
    const sender = await db.boot([], { relay: false });
    await db.transaction((tx) => sender.outbox.add(tx, t.stream, 1));
    const lines = await scrape();
    expect(
      ['backlog', 'set_aside', 'up'].map((name) =>
        lines.find((line) => line.startsWith(`redis_messaging_outbox_${name}`)).at(-1),
      ),
    ).toEqual(['1', '0', '1']);

    expect(missingFrom(lines).filter((name) => name.includes('outbox'))).toEqual([]);

    await db.boot([t.handler({ startFrom: 'beginning' })]);
    const [[added], [processed]] = await Promise.all([
      spans(`outbox.add ${t.stream}`),
      spans(`process ${t.stream}`),
    ]);
    expect(parentOf(processed)).toBe(idOf(added));
  },
);

// Each block runs alone. This one holds the event loop, which could make another test's gauges late.
describe('in a flood', () => {
  scenario("broadcasts are counted by pattern, and never by a user's channel", async (t) => {
    const gate = t.gate();
    const pattern = `${t.id}:*:events`;
    const app = await t.boot([broadcastHandler(pattern, () => gate.opened)]);
    expect(valuesOf(await scrape(), DROPPED, pattern)).toEqual([0]);

    await app.pubsub.publish(`${t.id}:ada:events`, 0);
    await t.redis.eval(
      `for i = 1, 10005 do redis.call('PUBLISH', ARGV[1], i) end`,
      0,
      `${t.id}:ada:events`,
    );
    await until(async () => valuesOf(await scrape(), DROPPED, pattern)[0] === 5);
    gate.open();

    const [first] = await spans(`process ${pattern}`, 10_001);
    expect(first.attributes).toMatchObject({
      'messaging.destination.name': `${t.id}:ada:events`,
      'messaging.destination.template': pattern,
    });
    const lines = await scrape();
    expect(valuesOf(lines, 'messaging_client_consumed_messages_total', pattern)).toEqual([10_001]);
    expect(lines.filter((line) => line.includes(':ada:'))).toEqual([]);
  });
});

// This one makes every scrape wait for its timeout.
describe('in an outage', () => {
  scenario.ownServer('a scrape goes on while Redis is silent, and says so', async (t) => {
    const { proxy, impatient } = await breakableRedis(t);
    // Nothing else gives up on the call before the test's own deadline.
    await t.boot([t.handler()], { connection: impatient(300_000), sendTimeout: '5m' });
    const up = async () => valuesOf(await scrape(), 'redis_messaging_stream_up', t.stream);
    expect(await up()).toEqual([1]);

    proxy.blackHole();
    expect(await up()).toEqual([0]);

    proxy.reset();
    await until(async () => (await up())[0] === 1);
  });
});
