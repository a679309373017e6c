import assert from 'node:assert/strict';
import type { INestApplicationContext } from '@nestjs/common';
import { RedisMessagingAdmin, RedisStreams } from 'nestjs-redis-messaging';
import { createMessaging } from 'nestjs-redis-messaging/client';
import { filter, firstValueFrom, type Observable, take, timeout, toArray } from 'rxjs';
import { checkAsyncApi } from './asyncapi.js';
import { boots } from './boots.js';
import { Orders } from './contracts.js';
import { checkDashboard } from './dashboard.js';
import { Fulfillment } from './fulfillment.js';
import { compareTransports } from './microservice/compare.js';
import { handlerChecks } from './microservice/handlers.js';
import { lifecycleChecks } from './microservice/lifecycle.js';
import { Audit } from './refunds.js';

function next<T>(count: number, source: Observable<T>): Promise<T[]> {
  return firstValueFrom(source.pipe(take(count), toArray(), timeout(10_000)));
}

/** What the installed package must do. Each runs under plain Node and under Jest. */
export const checks: Record<string, (app: INestApplicationContext) => Promise<void>> = {
  async 'a stream handler runs, and its broadcast arrives'(app): Promise<void> {
    const heard = next(1, app.get(Fulfillment).heard);
    const id = await app.get(RedisStreams).add(Orders, { userId: 'a:*' });
    assert.deepEqual(await heard, [['a:*', id]]);
  },

  async "the client sends to the app's handler, with the app's contract"(app): Promise<void> {
    const heard = next(1, app.get(Fulfillment).heard);
    const { streams, close } = await createMessaging({ connection: process.env.REDIS_URL });
    const id = await streams.add(Orders, { userId: 'script' }).finally(close);
    assert.deepEqual(await heard, [['script', id]]);
  },

  async 'a contract refuses a wrong payload'(app): Promise<void> {
    // @ts-expect-error The compiler refuses it too.
    await assert.rejects(app.get(RedisStreams).add(Orders, { userId: 7 }), /payload\.userId/);
  },

  async 'enhancers run, in a request scope for each message'(app): Promise<void> {
    const [streams, admin] = [app.get(RedisStreams), app.get(RedisMessagingAdmin)];
    const lines = next(4, app.get(Audit).lines);
    const failed = next(2, admin.events$.pipe(filter(({ type }) => type === 'dead-letter')));
    await streams.add('refunds', { amount: 1 }, { headers: { tenant: 'ada' } });
    await streams.add('refunds', { amount: 2 }, { headers: { tenant: 'bob' } });
    await streams.add('refunds', { amount: 3 });
    await streams.add('refunds', { amount: 'four' }, { headers: { tenant: 'ada' } });

    const expected = ['1 to ada', '2 to bob', 'ForbiddenException', 'BadRequestException'];
    assert.deepEqual(await lines, expected);
    await failed;
    const [refused, invalid] = (await admin.deadLetters('refunds')).slice(-2);
    assert.deepEqual([refused!.reason, invalid!.reason], ['unrecoverable', 'invalid']);
    assert.match(invalid!.error.message, /amount must be an integer/);
  },

  'the dashboard is served, behind its guard': checkDashboard,

  "the AsyncAPI document has the app's channels and schemas": checkAsyncApi,

  "a microservice gives the same results on Nest's Redis transport and on ours": () =>
    compareTransports(process.env.REDIS_URL!),

  ...Object.fromEntries(
    Object.entries({ ...handlerChecks, ...lifecycleChecks }).map(([name, check]) => [
      name,
      () => check(process.env.REDIS_URL!),
    ]),
  ),

  ...boots,
};
