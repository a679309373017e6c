import 'reflect-metadata';
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import pg from 'pg';
import {
  Inbox,
  Outbox,
  RedisMessagingModule,
  RedisMessagingPostgresModule,
  StreamHandler,
} from './library.js';

export const STREAM = 'orders';
/** What one client or another could take for a placeholder, a quote or an escape. */
export const AWKWARD = `? ?? \\? $1 $$ $a :b @c 'd' "e" \`f\` \\ \\\\ é`;
export const REFUSED = /needs an open transaction/;

export function range(length) {
  return Array.from({ length }, (_, index) => index);
}

export function newNames() {
  const prefix = randomUUID().slice(0, 8);
  return { prefix, schema: `${prefix} ${AWKWARD}` };
}

/** Boots an app whose one handler records what the relay sends, and makes its tables through `url`. */
export async function bootApp(servers, url, { imports = [], prefix, schema } = newNames()) {
  const calls = [];
  class Recorder {
    record(payload, ctx) {
      calls.push({ payload, ctx });
    }
  }
  const method = Object.getOwnPropertyDescriptor(Recorder.prototype, 'record');
  StreamHandler(STREAM, { group: 'recorder', concurrency: 1 })(
    Recorder.prototype,
    'record',
    method,
  );
  const nest = await NestFactory.createApplicationContext(
    {
      module: class App {},
      imports: [
        RedisMessagingModule.forRoot({ connection: servers.redis.url, prefix }),
        RedisMessagingPostgresModule.forRoot({ connection: url, schema }),
        ...imports,
      ],
      providers: [Recorder],
    },
    { logger: ['error'], abortOnError: false },
  );
  const outbox = nest.get(Outbox);
  const count = (table) => servers.count(`${pg.escapeIdentifier(schema)}.${table}`);

  /** Sends a last message, and takes all that came before it. So a stray one can't be missed. */
  async function drain(orm) {
    const last = randomUUID();
    await orm.transaction((tx) => outbox.add(tx, STREAM, last));
    await until(() => calls.at(-1)?.payload === last);
    return calls.splice(0);
  }

  return {
    nest,
    outbox,
    inbox: nest.get(Inbox),
    calls,
    count,
    arrivals: async (orm) => (await drain(orm)).slice(0, -1).map(({ payload }) => payload),
    /** The context of a new message's run. */
    context: async (orm) => (await drain(orm)).at(-1).ctx,
  };
}

export async function until(condition) {
  const deadline = Date.now() + 10_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `Still false: ${String(condition)}`);
    await sleep(5);
  }
}
