// `npm start`: the shop's web process, two workers and, unless REDIS_URL names one, a Redis.
import { startRedis } from './redis/index.js';
import { runSample } from './start-sample.js';

const SHOP = 'build/apps/shop/src';

await runSample('shop', 'npm start', async ({ port, isAnyPort, processes, own }) => {
  const givenUrl = process.env.REDIS_URL?.trim();
  // One folder for each port, so that two shops never write one file. PORT=0 keeps no data.
  const dir = isAnyPort ? undefined : `.cache/shop-${port}`;
  const redis = givenUrl ? undefined : await own(startRedis({ dir, aof: true, detached: true }));
  const REDIS_URL = redis?.url ?? givenUrl;

  await Promise.all([
    processes.start('web', `${SHOP}/main.js`, { REDIS_URL, PORT: String(port) }),
    ...['worker-1', 'worker-2'].map((WORKER_NAME) =>
      processes.start(WORKER_NAME, `${SHOP}/worker.js`, { REDIS_URL, WORKER_NAME }),
    ),
  ]);

  const cli = redis ? `redis-cli -p ${redis.port}` : 'redis-cli -u "$REDIS_URL"';
  return `
The shop is open at http://127.0.0.1:${port}

Any program can place an order too:
  ${cli} XADD orders '*' order_id 8412 amount 4999`;
});
