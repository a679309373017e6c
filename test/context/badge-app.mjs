// The docs' badge route under nestjs-cls, opened by two users.
// Arguments: the library's entry point, a URL. It prints what each user was sent.
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Sse } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClsModule, ClsService } from 'nestjs-cls';
import { map } from 'rxjs';

const [entry, url] = process.argv.slice(2);
const { RedisMessagingModule, RedisPubSub } = await import(entry);

class Badge {
  open() {
    return pubsub
      .watch(`user:${cls.get('user')}:events`, () => `inbox of ${cls.get('user')}`)
      .pipe(map((data) => ({ data })));
  }
}
Controller('badge')(Badge);
Sse()(Badge.prototype, 'open', Object.getOwnPropertyDescriptor(Badge.prototype, 'open'));

const setup = (store, request) => store.set('user', request.headers.user);
const imports = [
  RedisMessagingModule.forRoot({ connection: url }),
  ClsModule.forRoot({ middleware: { mount: true, setup } }),
];
const app = await NestFactory.create(
  { module: class App {}, imports, controllers: [Badge] },
  { logger: false, forceCloseConnections: true },
);
const [pubsub, cls] = [app.get(RedisPubSub), app.get(ClsService)];
await app.listen(0, '127.0.0.1');

const seen = { ada: [], bob: [] };
for (const [user, values] of Object.entries(seen)) {
  const { body } = await fetch(`${await app.getUrl()}/badge`, { headers: { user } });
  const write = (text) => void values.push(...(text.match(/inbox of \w+/g) ?? []));
  body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write }))
    .catch(() => {});
  while (values.length < 1) await sleep(10);
}
await pubsub.publish('user:bob:events', 'look again');
while (seen.bob.length < 2) await sleep(10);
console.log(JSON.stringify(seen));
await app.close();
