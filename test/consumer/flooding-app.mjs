// Once its input ends, it adds a gigabyte of 100 KB messages to many streams, and awaits none.
// Arguments: the library's entry point, a URL. It prints the first refusal.
import { randomBytes } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { setImmediate as turn } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';

const [entry, connection] = process.argv.slice(2);
const { RedisMessagingModule, RedisStreams } = await import(entry);
const imports = [RedisMessagingModule.forRoot({ connection, sendTimeout: '1m' })];
const app = await NestFactory.createApplicationContext(
  { module: class App {}, imports },
  { logger: false },
);
console.log('ready');
await text(process.stdin);

let refusal;
for (let n = 0; n < 10_000 && !refusal; n++) {
  const payload = { filler: randomBytes(50_000).toString('hex') };
  app
    .get(RedisStreams)
    .add(`orders:${n % 50}`, payload)
    .catch((error) => (refusal ??= payload && error));
  await turn();
}
console.log(`${refusal?.outcome}: ${refusal?.message}`);
process.exit(0);
