// Runs what `npm run start:ledger` runs. After a change to the ledger or the library: `npm run build:ledger`.
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { blocksOf, read as readFile } from '../docs/pages.js';
import { launchSample } from '../shop/launch-sample.js';
import { until } from '../support/until.js';

let ledger;
let redis;

beforeAll(async () => {
  ledger = launchSample('build/tools/start-ledger.js');
  await ledger.opened();
  redis = new Redis(Number(/redis-cli -p (\d+)/.exec(ledger.output)[1]), '127.0.0.1');
}, 60_000);

afterAll(async () => {
  if (redis?.status !== 'end') redis?.disconnect();
  await ledger.interrupt();
});

test('a transfer is posted once, though its request comes five times at once', async () => {
  const responses = await Promise.all(Array.from({ length: 5 }, () => transfer('a', 2500)));
  expect(responses.map(({ status }) => status)).toEqual(Array(5).fill(202));
  await idle();
  expect(await redis.xlen('transfers')).toBe(1);
  expect(await read('/balances')).toEqual({ checking: 7500, savings: 2500 });
  expect(await read('/entries')).toMatchObject([
    { transferId: 'a', account: 'savings', amount: 2500 },
    { transferId: 'a', account: 'checking', amount: -2500 },
  ]);
  expect((await transfer('a', 1)).status).toBe(409);
  expect(await read('/transfers/a')).toEqual({ id: 'a', state: 'done' });
  expect(await read('/transfers/unknown')).toMatchObject({ statusCode: 404 });
});

test("a transfer that the account can't cover sends nothing, and leaves its id free", async () => {
  const [balances, length] = [await read('/balances'), await redis.xlen('transfers')];
  expect((await transfer('b', balances.checking + 1)).status).toBe(422);
  await idle();
  expect(await redis.xlen('transfers')).toBe(length);
  expect(await read('/balances')).toEqual(balances);
  expect((await transfer('b', 1)).status).toBe(202);
  await idle();
});

test('a handler that fails after its commit runs twice, and posts once', async () => {
  const { checking, savings } = await read('/balances');
  await transfer('c', 100, { failOnce: true });
  await until(() => ledger.output.includes('Handling c, attempt 2'));
  await idle();
  expect((await read('/entries')).filter(({ transferId }) => transferId === 'c')).toHaveLength(2);
  expect(await read('/balances')).toEqual({ checking: checking - 100, savings: savings + 100 });
});

test('transfers that race never overdraw the account', async () => {
  const { checking } = await read('/balances');
  const responses = await Promise.all(['d', 'e', 'f'].map((id) => transfer(id, checking)));
  expect(responses.map(({ status }) => status).toSorted((a, b) => a - b)).toEqual([202, 422, 422]);
  await idle();
  expect(await read('/balances')).toEqual({ checking: 0, savings: 10_000 });
});

test.each([
  ...[0, -5, 49.99, '5', 1e9, null].map((amount) => [{ amount }, /^amount: must be a whole/]),
  ...[undefined, '', 'a\0', 'x'.repeat(65)].map((id) => [{ id }, /^id: must be text/]),
  [{ id: '2027-1' }, /^id: must not be two numbers/],
  [{ from: 'nowhere' }, /^from: must be "checking" or "savings"/],
  [{ to: 'checking' }, /^to: must differ/],
  [{ failonce: true }, /Unrecognized key: "failonce"/],
])('bad transfer %# gets 400 with the reason', async (fault, reason) => {
  const response = await transfer('bad', 1, fault);
  expect(response.status).toBe(400);
  expect((await response.json()).message[0]).toMatch(reason);
});

test("/health has the outbox's figures, and the dashboard is served", async () => {
  expect(await read('/health')).toMatchObject({
    status: 'ok',
    info: { messaging: { outbox: { backlog: 0, setAside: 0 } } },
  });
  expect((await fetch(`${ledger.url}/dashboard`)).status).toBe(200);
});

test("the guide's code is the sample's", () => {
  const blocks = blocksOf('docs/recipes/ledger.md').filter(({ language }) => language === 'ts');
  expect(blocks).not.toEqual([]);
  for (const { code } of blocks) {
    const [, file, source] = /^\/\/ (\S+)\n([^]*)/.exec(code);
    expect(source).toBe(readFile(`apps/ledger/src/${file}`));
  }
});

test('Ctrl-C stops the app and its servers', async () => {
  const redisPid = Number(/process_id:(\d+)/.exec(await redis.info('server'))[1]);
  await redis.quit();
  expect(await ledger.interrupt()).toEqual([0, null]);
  expect(() => process.kill(-ledger.pid, 0)).toThrow('ESRCH');
  expect(() => process.kill(redisPid, 0)).toThrow('ESRCH');
});

async function read(path) {
  return (await fetch(ledger.url + path)).json();
}

function transfer(id, amount, rest = {}) {
  return fetch(`${ledger.url}/transfers`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ id, from: 'checking', to: 'savings', amount, ...rest }),
  });
}

/** Resolves once every committed message has left the outbox and been handled. */
async function idle() {
  await until(async () => (await read('/health')).details.messaging.outbox?.backlog === 0);
  await until(async () => {
    const [group] = await redis.xinfo('GROUPS', 'transfers');
    const [[lastId]] = await redis.xrevrange('transfers', '+', '-', 'COUNT', 1);
    const field = (name) => group[group.indexOf(name) + 1];
    return field('last-delivered-id') === lastId && field('pending') === 0;
  });
}
