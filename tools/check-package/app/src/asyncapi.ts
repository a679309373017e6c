import assert from 'node:assert/strict';
import type { INestApplicationContext } from '@nestjs/common';
import { defineQueue } from 'nestjs-redis-messaging';
import { createAsyncApiDocument } from 'nestjs-redis-messaging/asyncapi';

export async function checkAsyncApi(app: INestApplicationContext): Promise<void> {
  const sends = [defineQueue('emails')];
  const document = createAsyncApiDocument(app, { title: 'Shop', version: '1.0.0', sends });
  assert.equal(document.asyncapi, '3.0.0');
  const channels = new Map(Object.values(document.channels).map((each) => [each.address, each]));
  for (const address of ['orders', 'user:{userId}:events', 'emails'])
    assert.ok(channels.has(address), `The document has no channel "${address}".`);
  assert.match(JSON.stringify([channels.get('orders'), document.components]), /"userId"/);
}
