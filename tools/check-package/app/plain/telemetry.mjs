// Registers stand-ins for an SDK, since no one SDK supports every version of the API.
import assert from 'node:assert/strict';
import { NestFactory } from '@nestjs/core';
import * as api from '@opentelemetry/api';
import { RedisMessagingModule, RedisStreams } from 'nestjs-redis-messaging';
import { firstValueFrom, ReplaySubject, timeout } from 'rxjs';

const TRACE = { traceId: 'a'.repeat(32), spanId: 'b'.repeat(16), traceFlags: 1 };
const spans = [];
const counted = new Set();
const problems = [];

api.trace.setGlobalTracerProvider({
  getTracer: () => ({
    startSpan(_name, { kind }) {
      spans.push(api.SpanKind[kind]);
      return api.trace.wrapSpanContext(TRACE);
    },
  }),
});
api.metrics.setGlobalMeterProvider({
  getMeter: () =>
    Object.assign(Object.create(api.createNoopMeter()), {
      createCounter: (name) => ({ add: () => counted.add(name) }),
    }),
});
api.propagation.setGlobalPropagator({
  inject: (context, headers) => (headers.trace = api.trace.getSpanContext(context).traceId),
  extract: (context) => context,
});

const app = await NestFactory.createApplicationContext(
  RedisMessagingModule.forRoot({ connection: process.env.REDIS_URL }),
  { logger: { log() {}, warn() {}, error: (problem) => problems.push(problem) } },
);
const streams = app.get(RedisStreams);
const traces = new ReplaySubject();
await streams.consume('traced', { group: 'audit' }, (_, { headers }) => traces.next(headers.trace));
await streams.add('traced', 'hello');
const traceId = await firstValueFrom(traces.pipe(timeout(10_000)));
await app.close();

assert.deepEqual(problems, []);
assert.equal(traceId, TRACE.traceId);
assert.deepEqual(spans, ['PRODUCER', 'CONSUMER']);
assert.deepEqual(
  counted,
  new Set(['messaging.client.sent.messages', 'messaging.client.consumed.messages']),
);
console.log('Every check passed.');
