import { afterAll, beforeAll, test } from '@jest/globals';
import { handlerChecks } from '../../tools/check-package/app/src/microservice/handlers.js';
import { lifecycleChecks } from '../../tools/check-package/app/src/microservice/lifecycle.js';
import { startRedis } from '../../tools/redis/index.js';

let redis;
beforeAll(async () => void (redis = await startRedis()));
afterAll(() => redis.stop());

// `npm run check:package` runs the same checks on the lowest and the newest Nest 11 and 12.
for (const [name, check] of Object.entries({ ...handlerChecks, ...lifecycleChecks }))
  test(name, () => check(redis.url));
