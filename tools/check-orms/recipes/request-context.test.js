import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { startRedis } from '../../../build/check-orms/tools/redis/index.js';
import { until } from '../support/app.js';

// pino writes to the process's own output, so the app gets a process.
void test("a request's id and tenant reach the handler's lines, and ours", async (t) => {
  const redis = await startRedis();
  const app = fork(new URL('request-context-app.js', import.meta.url), [redis.url], {
    stdio: ['ignore', 'pipe', 'inherit', 'ipc'],
  });
  t.after(() => {
    app.kill();
    return redis.stop();
  });
  const lines = [];
  createInterface(app.stdout).on('line', (line) => lines.push(JSON.parse(line)));
  const [url] = await Promise.race([once(app, 'message'), once(app, 'exit')]);

  const tenants = Array.from({ length: 10 }, (_, index) => `tenant-${index}`);
  await Promise.all(
    tenants.map((tenant) => fetch(`${url}/${tenant}`, { headers: { 'x-tenant': tenant } })),
  );
  await until(() => lines.filter(({ msg }) => /dead letter/.test(msg)).length === tenants.length);

  const ids = tenants.map((tenant) => {
    const own = lines.filter(({ msg }) => msg.includes(`"${tenant}"`));
    assert.deepEqual(
      own
        .map(({ msg }) => /^Sending|^Handling|runs again|dead letter/.exec(msg)[0])
        .toSorted((a, b) => a.localeCompare(b)),
      ['dead letter', 'Handling', 'Handling', 'runs again', 'Sending'],
    );
    for (const line of own)
      assert.deepEqual([line.tenant, line.requestId], [tenant, own[0].requestId]);
    return own[0].requestId;
  });
  assert.equal(new Set(ids).size, tenants.length);
});
