import { expect, test } from '@jest/globals';
import * as bundled from '../../libs/redis-messaging/src/redis/scripts.generated.js';
import { PRELUDE } from '../../libs/redis-messaging/src/redis/prelude.generated.js';
import { redis, setUpRedis } from '../support/spec-redis.js';

setUpRedis();

test('a script can give a command a round number', async () => {
  const source = `#!lua flags=allow-oom
${PRELUDE}
redis.call('XGROUP', 'CREATE', KEYS[1], 'billing', '$', 'MKSTREAM', 'ENTRIESREAD', 1e8)
redis.pcall('PEXPIRE', KEYS[1], 864e8)
return redis.call('HINCRBY', KEYS[2], 'lost', -2e8)`;

  expect(await redis.eval(source, 2, 'orders', 'counts')).toBe(-2e8);
  expect(await redis.pttl('orders')).toBeCloseTo(864e8, -5);
});

test('every bundled script starts with the prelude, after its shebang', () => {
  const lacking = Object.entries(bundled).filter(
    ([, { source }]) => !source.replace(/^#!.*\n/, '').startsWith(PRELUDE),
  );
  expect(lacking).toEqual([]);
});

test.each([
  ['Redis 7.2.0', 'REDIS_VERSION_NUM = 0x70200', '86400000000'],
  ['Redis 7.2.4', 'REDIS_VERSION_NUM = 0x70204', '86400000000'],
  ['Redis 7.2.5', 'REDIS_VERSION_NUM = 0x70205', 864e8],
  ['Redis 7.0.15', 'REDIS_VERSION_NUM = 0x7000f', 864e8],
  ['a host that hides its version', 'LOG_DEBUG = 0', 864e8],
  ['Valkey', "REDIS_VERSION_NUM = 0x70204, VALKEY_VERSION = '8.0.0'", 864e8],
])('a round number is made text only if the server needs that: %s', async (_, version, round) => {
  const source = `${PRELUDE} return redis.call('ECHO', 864e8, 7, 'text')`;
  const echoing = `local redis = { ${version}, call = function(...) return { ... } end }`;

  expect(await redis.eval(`${echoing} ${source}`, 0)).toEqual(['ECHO', round, 7, 'text']);
});
