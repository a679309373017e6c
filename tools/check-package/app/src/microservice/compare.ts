import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import type { INestMicroservice } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  type ClientProvider,
  type ClientProxy,
  ClientsModule,
  type MicroserviceOptions,
  Transport,
} from '@nestjs/microservices';
import { RedisStreamsClient, RedisStreamsServer } from 'nestjs-redis-messaging/microservices';
import { catchError, lastValueFrom, of, timeout, toArray } from 'rxjs';
import { Journal, TillModule } from './till.js';
import { until } from './until.js';

interface Transporter {
  readonly client: ClientProvider;
  readonly calls: typeof CALLS;
  server(): MicroserviceOptions;
  ready?(till: INestMicroservice): Promise<unknown>;
}

const INTERNAL = { error: { status: 'error', message: 'Internal server error' } };
const HUNDRED = Array.from({ length: 100 }, (_, index) => index);

/** A pattern, its data, and what `send` must emit. An error comes last, as `{ error }`. */
const CALLS: [pattern: unknown, data: unknown, values: unknown[]][] = [
  ...HUNDRED.map((n): [string, number, number[]] => ['echo', n, [n]]),
  ['echo', false, [false]],
  ['echo', '', ['']],
  ['echo', { err: 1, id: 2 }, [{ err: 1, id: 2 }]],
  ['echo', [new Date(0), undefined, 1e20], [['1970-01-01T00:00:00.000Z', null, 1e20]]],
  ['echo', Buffer.from('a'), [{ type: 'Buffer', data: [97] }]],
  ['echo', null, [{ error: 'The invalid data or message pattern (undefined/null)' }]],
  [{ cmd: { name: 'sum' }, role: 'till' }, [1, 2], [3]],
  [7, 0, ['7']],
  ['odd} name ', 0, ['odd} name ']],
  ['nothing', 'undefined', []],
  ['nothing', 'null', [null]],
  ['nothing', 'empty', []],
  ['nothing', 'gaps', [1, null, 2]],
  ['count', 4, [0, 1, 2, 3]],
  ['break', 0, [1, 2, { error: { code: 42 } }]],
  ['fail', 'rpc', [{ error: { status: 'error', message: 'Declined' } }]],
  ['fail', 'other', [INTERNAL]],
  ['refund', { cents: '5' }, [{ error: { status: 'error', message: 'Forbidden resource' } }]],
  ['refund', { cents: '5', isStaff: true }, [{ wrapped: 5 }]],
  ['refund', { cents: 'five', isStaff: true }, [INTERNAL]],
  ['refund', { cents: '-5', isStaff: true }, ['forgave a debt']],
  ['scoped', 'a', [['scoped', 'a', 1]]],
  ['scoped', 'b', [['scoped', 'b', 1]]],
];

/** Runs the till on both transports. They may differ only in who gets an event. */
export async function compareTransports(url: string): Promise<void> {
  const { hostname: host, port } = new URL(url);
  const redis = { transport: Transport.REDIS, options: { host, port: Number(port) } } as const;
  const theirs = await exercise({
    client: redis,
    // On Nest 11.0, its transport drops a value that comes while it publishes the one before.
    calls: CALLS.filter(([pattern]) => pattern !== 'count' || !nestVersion().startsWith('11.0.')),
    server: () => redis,
    // Nest 11 doesn't wait for its subscriptions, and a ping comes after them.
    ready: (till) => till.unwrap<{ ping(): Promise<string> }[]>()[1]!.ping(),
  });
  assert.deepEqual(theirs, ['booked 3', 'booked 3', 'thanked 3', 'thanked 3']);

  const options = { connection: url };
  const ours = await exercise({
    client: { customClass: RedisStreamsClient, options },
    calls: CALLS,
    server: () => ({ strategy: new RedisStreamsServer({ ...options, group: 'till' }) }),
  });
  assert.deepEqual(ours, ['booked 2', 'booked 3', 'thanked 2', 'thanked 3']);
}

/** Checks all that is common. Resolves to what two instances make of one event from before their start, and one after. */
async function exercise(transporter: Transporter): Promise<string[]> {
  const clients = ClientsModule.register([{ name: 'TILL', ...transporter.client }]);
  const caller = await NestFactory.createApplicationContext(clients, { logger: false });
  const client = caller.get<ClientProxy>('TILL');
  const emit = (pattern: string, data: unknown): Promise<unknown> =>
    lastValueFrom(client.emit(pattern, data));
  const tills: INestMicroservice[] = [];
  const lines = (): string[] => tills.flatMap((till) => till.get(Journal).lines).sort();
  const start = async (): Promise<void> => {
    const options = { ...transporter.server(), logger: false } as const;
    const till = await NestFactory.createMicroservice<MicroserviceOptions>(TillModule, options);
    tills.push(till);
    await till.listen();
    await transporter.ready?.(till);
  };
  const stop = (): Promise<unknown> => Promise.all(tills.splice(0).map((till) => till.close()));

  try {
    await start();
    const answers = transporter.calls.map(([pattern, data]) => valuesOf(client, pattern, data));
    assert.deepEqual(
      await Promise.all(answers),
      transporter.calls.map(([, , values]) => values),
    );

    await Promise.all([emit('paid', { id: 1 }), emit('note', 'it')]);
    await until(() => lines().length >= 3);
    assert.deepEqual(lines(), ['booked 1', 'noted it', 'thanked 1']);
    await stop();

    await emit('paid', { id: 2 });
    await start();
    await start();
    await emit('paid', { id: 3 });
    await until(() => lines().length >= 4);
    return lines();
  } finally {
    await stop();
    await caller.close();
  }
}

function nestVersion(): string {
  const manifest = readFileSync('node_modules/@nestjs/microservices/package.json', 'utf8');
  return (JSON.parse(manifest) as { version: string }).version;
}

function valuesOf(client: ClientProxy, pattern: unknown, data: unknown): Promise<unknown[]> {
  return lastValueFrom(
    client.send<unknown>(pattern, data).pipe(
      timeout(10_000),
      catchError((error: unknown) => of({ error: error instanceof Error ? error.message : error })),
      toArray(),
    ),
  );
}
