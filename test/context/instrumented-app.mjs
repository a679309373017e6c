// An app under the ioredis instrumentation, which Jest's module loader would defeat.
// Arguments: the library's entry point, a URL, whether spans need a parent. It prints its spans.
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { trace } from '@opentelemetry/api';
import { IORedisInstrumentation } from '@opentelemetry/instrumentation-ioredis';
import { NodeSDK, tracing } from '@opentelemetry/sdk-node';

const [entry, url, needsParent] = process.argv.slice(2);
const exporter = new tracing.InMemorySpanExporter();
new NodeSDK({
  autoDetectResources: false,
  spanProcessors: [new tracing.SimpleSpanProcessor(exporter)],
  metricReaders: [],
  logRecordProcessors: [],
  instrumentations: [new IORedisInstrumentation({ requireParentSpan: needsParent === 'true' })],
}).start();

const { Redis } = createRequire(import.meta.url)('ioredis');
const { NestFactory } = await import('@nestjs/core');
const { RedisMessagingModule, RedisPubSub, RedisStreams } = await import(entry);
const app = await NestFactory.createApplicationContext(
  { module: class App {}, imports: [RedisMessagingModule.forRoot({ connection: url })] },
  { logger: false },
);
const [streams, pubsub] = [app.get(RedisStreams), app.get(RedisPubSub)];
const request = (name, work) =>
  trace.getTracer('test').startActiveSpan(name, (span) => work().finally(() => span.end()));

let handled = 0;
const handle = (payload, ctx) => ctx.step('charge', () => payload).then(() => handled++);
await request('consume', () => streams.consume('orders', { group: 'billing' }, handle));
await Promise.all(
  ['ada', 'bob'].map((user) =>
    request(user, () =>
      Promise.all([
        streams.add('orders', `secret of ${user}`, { dedupeKey: `secret of ${user}` }),
        streams.schedule('orders', `secret of ${user}`, { delay: 50 }),
        pubsub.publish('news', `secret of ${user}`),
      ]),
    ),
  ),
);
while (handled < 4) await sleep(10);
const own = new Redis(url);
await request('own', () => own.get('proof'));
own.disconnect();
await app.close();

const spans = exporter.getFinishedSpans();
console.log(
  JSON.stringify(
    spans.map((span) => ({
      name: span.name,
      trace: span.spanContext().traceId,
      attributes: span.attributes,
    })),
  ),
);
