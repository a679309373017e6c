// Is copied to script.mts and script.cts, so that it runs on both of the package's builds.
import { deepEqual, rejects } from 'node:assert/strict';
import { createMessaging, defineStream, SendError } from 'nestjs-redis-messaging/client';

const Sums = defineStream<number[]>('sums');

async function main(): Promise<void> {
  const { streams, close } = await createMessaging({ connection: process.env.REDIS_URL });
  await streams.consume(Sums, { group: 'adder' }, (terms) => terms.reduce((a, b) => a + b));
  deepEqual(await streams.request(Sums, [1, 2], { group: 'adder' }), 3);
  await close();
  await rejects(streams.add(Sums, [3]), SendError);
  console.log('Every check passed.');
}

void main();
