import assert from 'node:assert/strict';
import { type INestApplicationContext, Injectable, Module } from '@nestjs/common';
import { LazyModuleLoader, NestFactory } from '@nestjs/core';
import { Ctx, type CustomTransportStrategy, Payload, Server } from '@nestjs/microservices';
import {
  Broadcast,
  MessageContext,
  RedisMessagingModule,
  RedisPubSub,
  RedisStreams,
  StreamHandler,
} from 'nestjs-redis-messaging';
import { firstValueFrom, ReplaySubject, takeWhile, timeout, toArray } from 'rxjs';

/** A transport that opens no port. */
class Silent extends Server implements CustomTransportStrategy {
  listen(listening: () => void): void {
    listening();
  }
  close(): void {}
  on(): void {}
  unwrap<T>(): T {
    return undefined as T;
  }
}

@Injectable()
class Echo {
  readonly heard = new ReplaySubject<string>();

  constructor(private readonly pubsub: RedisPubSub) {}

  @StreamHandler('words', { group: 'echo' })
  async repeat(@Ctx() ctx: MessageContext, @Payload('word') word: string): Promise<void> {
    await this.pubsub.publish('echo', `${ctx.group} ${word}`);
  }

  @Broadcast('echo')
  hear(line: string): void {
    this.heard.next(line);
  }
}

@Module({ providers: [Echo] })
class EchoModule {}

@Module({ imports: [RedisMessagingModule.forRoot({ connection: process.env.REDIS_URL })] })
class BareModule {}

@Module({ imports: [BareModule, EchoModule] })
class WholeModule {}

async function expectOneEcho(app: INestApplicationContext, echo: Echo): Promise<void> {
  try {
    for (const word of ['one', 'end']) await app.get(RedisStreams).add('words', { word });
    const lines = echo.heard.pipe(takeWhile((line) => line !== 'echo end'));
    assert.deepEqual(await firstValueFrom(lines.pipe(toArray(), timeout(10_000))), ['echo one']);
  } finally {
    await app.close();
  }
}

/** Ways to boot in which Nest runs the hooks several times, or not at all. */
export const boots: Record<string, () => Promise<void>> = {
  async 'a microservice that is initialised before it listens runs each handler once'() {
    const app = await NestFactory.createMicroservice(WholeModule, { strategy: new Silent() });
    await app.init();
    await app.listen();
    await expectOneEcho(app, app.get(Echo));
  },

  async 'a hybrid app with deferInitialization runs each handler once'() {
    const app = await NestFactory.create(WholeModule);
    // Nest 11.0 has no such option, and ignores it.
    const options: object = { deferInitialization: true };
    app.connectMicroservice({ strategy: new Silent() }, options);
    await app.startAllMicroservices();
    await app.init();
    await expectOneEcho(app, app.get(Echo));
  },

  async 'a lazily loaded module runs each handler once'() {
    const app = await NestFactory.createApplicationContext(BareModule);
    // Nest 11.0 and 11.1 make new providers at each load. The handlers stay with the first ones.
    const echo = (await app.get(LazyModuleLoader).load(() => EchoModule)).get(Echo);
    await app.get(LazyModuleLoader).load(() => EchoModule);
    await expectOneEcho(app, echo);
  },
};
