// A Nest that lacks a method which the transport wraps is refused, by that method's name.
import assert from 'node:assert/strict';
import { NestApplicationContext } from '@nestjs/core';

delete NestApplicationContext.prototype.callDestroyHook;
const { RedisStreamsServer } = await import('nestjs-redis-messaging/microservices');

assert.throws(
  () => new RedisStreamsServer({ connection: process.env.REDIS_URL, group: 'billing' }),
  /lacks NestApplicationContext\.callDestroyHook/,
);
console.log('Every check passed.');
