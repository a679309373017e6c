import { expect } from '@jest/globals';
import { metrics, trace } from '@opentelemetry/api';
import { metrics as sdk, tracing } from '@opentelemetry/sdk-node';
import { scenarios } from '../support/suite.js';

const scenario = scenarios();

class Reader extends sdk.MetricReader {
  async onShutdown() {}
  async onForceFlush() {}
}

scenario.ownServer(
  'a meter that a hook registers after the tracer gets metrics, by server',
  async (t) => {
    const reader = new Reader();
    const provider = new sdk.MeterProvider({ readers: [reader] });
    t.defer(() => (trace.disable(), metrics.disable(), provider.shutdown()));
    trace.setGlobalTracerProvider(new tracing.BasicTracerProvider());
    const onModuleInit = () => metrics.setGlobalMeterProvider(provider);
    const [streams, channels] = [await t.server(), await t.server()];
    const app = await t.boot([t.handler(), { provide: 'meter', useValue: { onModuleInit } }], {
      connection: streams.url,
      pubsubConnection: channels.url,
    });
    await app.streams.add(t.stream, 'order');
    await app.pubsub.publish(t.channel, 'news');

    const [scope] = (await reader.collect()).resourceMetrics.scopeMetrics;
    const serversOf = (name) =>
      scope.metrics
        .find(({ descriptor }) => descriptor.name === name)
        .dataPoints.map(({ attributes }) => [
          attributes['server.address'],
          attributes['server.port'],
        ]);
    expect(serversOf('messaging.client.sent.messages')).toEqual([
      [streams.host, streams.port],
      [channels.host, channels.port],
    ]);
    expect(serversOf('redis_messaging.group.lag')).toEqual([[streams.host, streams.port]]);
  },
);
