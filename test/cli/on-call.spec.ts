import { afterAll, beforeAll, expect, jest, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { defineSignal, RetryLaterError } from 'nestjs-redis-messaging';
import { Engine } from '../../libs/redis-messaging/src/engine.js';
import { checkModuleOptions } from '../../libs/redis-messaging/src/options/module-options.js';
import { startRedis } from '../../tools/redis/index.js';
import { CLI_WAIT_MS, startCli } from '../support/cli.js';
import { FaultProxy } from '../support/proxy.js';
import { until } from '../support/until.js';

// The tests run side by side, and each starts several processes.
jest.setTimeout(90_000);

const HOSTILE = '\u001b[2J\u202e';
/** Makes the program take its pipes for a terminal. */
const AS_TERMINAL =
  '--import=data:text/javascript,process.stdin.isTTY=process.stderr.isTTY=true;process.stderr.hasColors=()=>false';

let server;
let redis;
let proxy;
const apps = [];

beforeAll(async () => {
  server = await startRedis();
  redis = new Redis(server.url);
  proxy = await FaultProxy.start(server.port);
});

afterAll(async () => {
  await Promise.all(apps.map((app) => app.close()));
  await redis.quit();
  await proxy.stop();
  await server.stop();
});

/** An app and a command line that share a prefix of their own. */
async function setUp() {
  const prefix = `app${apps.length}:`;
  const app = new Engine(checkModuleOptions({ connection: server.url, prefix }));
  apps.push(app);
  await app.connect();
  await app.start([]);
  const start = (args, env = {}) =>
    startCli(['--prefix', prefix, ...args], { REDIS_URL: server.url, ...env });
  const cli = (...args) => start(args).ended;
  const json = async (...args) => {
    const { code, stdout, stderr } = await cli(...args, '--json');
    if (code !== 0) throw new Error(`It exited with ${code}: ${stderr}`);
    return JSON.parse(stdout);
  };
  const startAtTerminal = (...args) => start(args, { NODE_OPTIONS: AS_TERMINAL });
  const groupsOf = async (stream) =>
    Object.fromEntries(
      (await app.admin.describe(stream)).groups.map((group) => [group.name, group]),
    );
  return { streams: app.streams, admin: app.admin, prefix, cli, json, startAtTerminal, groupsOf };
}

const refusal = (code, words) => ({ code, stdout: '', stderr: expect.stringContaining(words) });

function decline() {
  throw new Error('declined', { cause: new Error(`gateway${HOSTILE}`) });
}

test.concurrent('status and doctor put trouble first, and a postponement is none', async () => {
  const { streams, cli, json, groupsOf } = await setUp();
  await streams.consume('audit', { group: 'later' }, () =>
    Promise.reject(new RetryLaterError('1h')),
  );
  await streams.consume('orders', { group: 'billing', backoff: '1h' }, decline);
  await Promise.all(['audit', 'orders'].map((stream) => streams.add(stream, 1)));
  await until(async () => (await groupsOf('orders')).billing.state === 'failing');
  await until(async () => (await groupsOf('audit')).later.retrying === 1);

  const { stdout } = await cli('status', '--limit', '1');
  expect(stdout).toMatch(/^failing +orders \/ billing: .*\n +Commonest error: Error: declined/);
  expect(stdout).toMatch(/1 more stream[^]*2 streams: .* 2 retrying.*\nGroups: 1 failing, 1 fine/);
  expect(await json('status', '--filter', 'FAIL')).toMatchObject({
    streams: [{ name: 'orders' }],
    totals: { streams: 2 },
  });
  expect((await cli('status', 'audit')).stdout).toMatch(/postponed until \S+Z .* 0 +-\n$/);
  const doctor = await cli('doctor', '--json');
  expect(doctor.code).toBe(5);
  expect(JSON.parse(doctor.stdout).problems).toMatchObject([
    { check: 'persistence' },
    { check: 'failing', problem: expect.stringMatching(/"billing".*declined/) },
  ]);
});

test.concurrent('an order is found, shown and signalled', async () => {
  const { streams, admin, cli, json, groupsOf } = await setUp();
  const parcels = [];
  await streams.consume('orders', { group: 'billing', retries: 0 }, async (_order, ctx) => {
    await ctx.step('reserve', () => 'r-1');
    decline();
  });
  await streams.consume('orders', { group: 'shipping' }, async (order, ctx) => {
    const signal = defineSignal('orders', 'packed').for(order.id);
    parcels.push(await ctx.waitFor(`pack${HOSTILE}`, signal, { timeout: '3d' }));
  });
  const id = await streams.add(
    'orders',
    { id: 8412 },
    { key: `ann${HOSTILE}`, headers: { tenant: 'acme' } },
  );
  await until(async () => {
    const { billing, shipping } = await groupsOf('orders');
    return billing.deadLetters === 1 && shipping.suspended === 1;
  });
  await streams.schedule('orders', { remind: 8412 }, { delay: '2h' });

  const pages = [
    await cli('find', 'orders', '8412'),
    await cli('show', 'orders', id),
    await cli('dlq', 'show', 'orders'),
  ];
  const [found, shown, letter] = pages.map(({ stdout }) => stdout);
  expect(found).toMatch(
    /scheduled for[^]*billing +dead letter .*declined.*\n +shipping +suspended[^]*Found 2/,
  );
  expect(shown).toMatch(
    /acme[^]*Why +Error: gateway[^]*reserve +step +done +"r-1"[^]*"packed" for "8412"[^]*signal +waiting/,
  );
  expect(letter).toMatch(/Key +ann[^]*acme[^]*"reserve": "r-1"/);
  expect(found + shown + letter).not.toMatch(/[^\P{Cc}\n]|\p{Bidi_Control}/u);
  const [, due] = /scheduled for (\S+)/.exec(found);
  expect((await json('find', 'orders', '--from', due, '--to', 'in 3h')).matches).toMatchObject([
    { kind: 'scheduled' },
  ]);

  const signal = ['signal', 'orders', 'packed', '8412'];
  expect(await cli(...signal, '{"id":12345678901234567890}', '-y')).toEqual(
    refusal(2, 'too large'),
  );
  expect(await cli(...signal, '1')).toEqual(refusal(4, 'wake 1'));
  expect(await json(...signal, '{"parcel":"12345678901234567890"}', '-y')).toMatchObject({
    isSent: true,
    waiting: 1,
  });
  await until(() => parcels.length > 0);
  expect(parcels).toEqual([{ parcel: '12345678901234567890' }]);
  expect(await json(...signal, '2', '-y')).toMatchObject({ isSent: false });
  expect(await json(...signal, '2', '--replace', '-y')).toMatchObject({ isSent: true });

  expect(await json('dlq', 'discard', 'orders', '--key', 'bob', '-y')).toMatchObject({ count: 0 });
  expect(await admin.countDeadLetters('orders')).toBe(1);
  expect(await json('dlq', 'list', 'orders', '--key', `ann${HOSTILE}`)).toHaveLength(1);
});

test.concurrent('Ctrl-C stops a search, which shows what it found and how to go on', async () => {
  const { prefix, startAtTerminal } = await setUp();
  const fill = `for _ = 1, 20000 do redis.call('XADD', KEYS[1], '*', '_payload', '0') end`;
  for (let round = 0; round < 15; round++) await redis.eval(fill, 1, `${prefix}orders`);
  await redis.xadd(`${prefix}orders`, '*', '_payload', '"needle"');
  // The proxy runs in this process, so the search can't finish while the test is held up.
  const { child, output, ended } = startAtTerminal('find', 'orders', 'needle', '--url', proxy.url);
  await until(() => output.stderr.includes('Searched'), CLI_WAIT_MS);
  child.kill('SIGINT');

  expect(await ended).toEqual({
    code: 130,
    stdout: expect.stringMatching(
      /"needle"[^]*Found 1 message after searching [\d,]+ of about 300,001/,
    ),
    stderr: expect.stringContaining("Interrupted. Go on with --after '"),
  });
});

test.concurrent('retry and skip touch only what was named and counted', async () => {
  const { streams, admin, cli, json, startAtTerminal, groupsOf } = await setUp();
  const runs = [];
  await streams.consume('mails', { group: 'mailer', backoff: '1h' }, (payload) => {
    runs.push(payload);
    decline();
  });
  const untilRetrying = (count) =>
    until(async () => (await groupsOf('mails')).mailer.retrying === count);
  const first = await streams.add('mails', 'a', { key: 'news' });
  await streams.add('mails', 'b', { key: 'news' });
  const other = await streams.add('mails', 'c', { key: 'receipt' });
  await untilRetrying(3);

  expect((await cli('keys', 'mails')).stdout).toMatch(/news +2\nreceipt +1/);
  expect(await cli('skip', 'mails', first, '--all', '-y')).toEqual(refusal(2, 'exactly one'));
  expect(await cli('retry', 'mails', '--all')).toEqual(refusal(4, 'run 3'));
  expect(await json('retry', 'mails', other, '-y')).toMatchObject({ count: 1 });
  await until(() => runs.length === 4);

  const { child, output, ended } = startAtTerminal('skip', 'mails', '--key', 'news');
  await until(() => output.stderr.includes('drop 2'), CLI_WAIT_MS);
  await streams.add('mails', 'late', { key: 'news' });
  await untilRetrying(4);
  child.stdin.end('y\n');
  expect((await ended).stdout).toContain('Skipped 2 messages');
  expect((await admin.pending('mails', { group: 'mailer' })).map(({ payload }) => payload)).toEqual(
    ['c', 'late'],
  );
  expect(await cli('retry', 'mails', first, '-y')).toEqual(refusal(1, 'finished'));
  expect(runs).toEqual(['a', 'b', 'c', 'c', 'late']);
});

test.concurrent('what is to come is listed, run and cancelled, and so is a job', async () => {
  const { streams, admin, cli, json } = await setUp();
  const id = await streams.schedule('digests', 'once', { delay: '1h' });
  await streams.repeat('digests', 'again', { name: 'digest:42', every: '90m' });

  expect((await cli('upcoming', 'digests')).stdout).toMatch(
    /scheduled .*"once"\n.*every 90 min +digest:42/,
  );
  const run = await json('run', 'digests', 'digest:42', '-y');
  expect(await admin.entries('digests')).toMatchObject([{ id: run.id, payload: 'again' }]);
  expect(await cli('cancel', 'repeat', 'digests', 'digest:42')).toEqual(
    refusal(4, 'end the repeat'),
  );
  await json('cancel', 'schedule', 'digests', id, '-y');
  expect((await admin.upcoming('digests')).messages).toMatchObject([{ kind: 'repeat' }]);

  await (await streams.consume('exports', { group: 'exporter' }, () => undefined)).stop();
  const job = await streams.submit('exports', 1, { group: 'exporter' });
  await json('cancel', 'job', 'exports', job.id, '-y');
  expect(await job.status()).toMatchObject({ state: 'cancelled' });
  expect(await cli('cancel', 'job', 'exports', job.id, '-y')).toEqual(refusal(1, 'had ended'));
  await streams.add('exports', 2);
  expect(await json('remove-group', 'exports', 'exporter', '-y')).toMatchObject({
    group: 'exporter',
  });
  expect((await admin.stats('exports')).groups).toEqual([]);
});

test.concurrent('an error names the flag or the stream that was meant, and no method', async () => {
  const { streams, cli } = await setUp();
  await streams.add('orders', 1);

  expect(await cli('tail', 'ordres', '--to', 'now')).toEqual(refusal(1, 'Did you mean "orders"?'));
  expect(await cli('find', 'orders', 'x', '--limit', '0')).toEqual(
    refusal(2, 'Error: --limit must be'),
  );
  expect(await cli('dlq', 'list', 'orders', '--cause', 'x')).toEqual(
    refusal(2, 'Error: --cause must be the id of a cause, from "dlq causes"'),
  );
});

/** Three orders of version 2 that have charged. The last two have shipped too. */
async function stoppedOrders(end) {
  const tools = await setUp();
  const refunds = [];
  const options = { group: 'billing', version: 2, retries: 0 };
  await tools.streams.consume('orders', options, async (hasShipped, ctx) => {
    await ctx.step('charge', () => 1, { undo: () => refunds.push(ctx.id) });
    await ctx.step(`insure${HOSTILE}`, decline, { undo: () => {} }).catch(() => undefined);
    if (hasShipped) await ctx.step('ship', () => 1);
    await end(ctx);
  });
  const ids = [];
  for (const hasShipped of [false, true, true])
    ids.push((await tools.streams.submit('orders', hasShipped, { group: 'billing' })).id);
  await until(async () => {
    const { suspended, deadLetters } = (await tools.groupsOf('orders')).billing;
    return suspended + deadLetters === 3;
  });
  return { ...tools, ids, refunds };
}

test.concurrent('dlq discard needs --undo or --no-undo, and says what stands', async () => {
  const { admin, cli, ids, refunds } = await stoppedOrders(decline);
  const discard = (...args) => cli('dlq', 'discard', 'orders', ...args);
  expect(await discard('--yes')).toEqual(refusal(4, 'or --no-undo to delete them'));
  expect(await discard('--undo', '--yes')).toMatchObject({
    stdout: 'Discarded 1 dead letter.\n',
    stderr: expect.stringContaining('2 more are past their point of no return'),
  });
  const [letter] = await admin.deadLetters('orders');
  expect((await discard(letter.id, '--undo', '--yes')).stderr).toContain('will stand: "ship"');
  expect((await discard('--no-undo', '--yes')).stdout).toBe('Discarded 1 dead letter.\n');
  await until(() => refunds.length === 2);
  expect(refunds).toEqual([ids[0], letter.messageId]);
});

test.concurrent('skip and cancel say what is past its point of no return', async () => {
  const { cli, ids, refunds } = await stoppedOrders((ctx) => ctx.sleep('rest', '1h'));
  expect((await cli('status')).stdout).toMatch(/VERSION +MESSAGES\norders +billing +2 +3\n/);
  const { stdout } = await cli('show', 'orders', ids[0]);
  expect(stdout).toMatch(/Version:? +2[^]*insure\S+ +step +threw +caught Error: declined/);
  expect(stdout).not.toContain('\u001b');

  expect(await cli('cancel', 'job', 'orders', ids[1], '--yes')).toEqual(refusal(1, 'since "ship"'));
  expect((await cli('skip', 'orders', '--all', '--yes')).stderr).toContain('leaves 2 messages');
  await until(() => refunds.length === 1);
  expect((await cli('retry', 'orders', ids[2], '--suspended', '--yes')).stdout).toMatch(
    /^Waking 1/,
  );
  expect((await cli('skip', 'orders', ids[1], '--no-undo', '--yes')).code).toBe(0);
  expect((await cli('show', 'orders', ids[1])).stdout).toMatch(/Standing:? +charge, ship/);
  expect(refunds).toEqual([ids[0]]);
});

test.concurrent('with no stream, find and upcoming look at every stream', async () => {
  const { streams, cli, json } = await setUp();
  await streams.add('orders', { id: 8412 });
  await streams.schedule('reviews', { order: 8412 }, { delay: '1h' });

  const [found, pasted, upcoming, bare, recent, mistyped] = await Promise.all([
    cli('find', '8412'),
    json('find', '"id": 8412'),
    cli('upcoming'),
    cli('find', 'orders'),
    json('find', '8412', '--to', 'now'),
    cli('find', 'ordres', '--to', 'now'),
  ]);
  expect(recent.matches).toMatchObject([{ stream: 'orders' }]);
  expect(mistyped).toMatchObject(refusal(1, 'Did you mean "orders"'));
  expect(found.stdout).toMatch(/^orders {2}\d[^]*^reviews {2}[^]*Found 2 messages in all streams/m);
  expect(pasted.matches).toMatchObject([{ stream: 'orders' }]);
  expect(upcoming.stdout).toMatch(/^STREAM.*\nreviews /);
  expect(bare).toMatchObject(refusal(2, 'Say what to find'));
});

test.concurrent('suspended lists messages by signal and version', async () => {
  const { streams, cli, json, groupsOf } = await setUp();
  const Packed = defineSignal('orders', 'packed');
  await streams.consume('orders', { group: 'fulfillment', version: 2 }, (n, ctx) =>
    n === 1 ? ctx.sleep(HOSTILE, '1h') : ctx.waitFor('packed', Packed.for(n), { timeout: '1h' }),
  );
  await streams.add('orders', 1);
  await streams.submit('orders', 8412, { group: 'fulfillment', id: 'order-8412' });
  await until(async () => (await groupsOf('orders')).fulfillment.suspended === 2);

  const [all, packed, old] = await Promise.all([
    cli('suspended', 'orders'),
    json('suspended', 'orders', '--signal', 'packed', '--handler-version', '2'),
    json('suspended', 'orders', '--handler-version', '1'),
  ]);
  expect(all.stdout).toMatch(/order-8412 +2 +packed for 8412[^]*^packed +1$/m);
  expect(all.stdout).toContain('(sleep)');
  expect(all.stdout).not.toContain('\u001b');
  expect(packed.messages).toMatchObject([{ jobId: 'order-8412' }]);
  expect(old.messages).toEqual([]);
});

test.concurrent("a dead letter is redriven by its job's own id", async () => {
  const { streams, cli } = await setUp();
  let runs = 0;
  await streams.consume('invoices', { group: 'billing', retries: 0 }, () => {
    if (++runs === 1) throw new Error('The bank is down.');
  });
  const job = await streams.submit('invoices', 1, { group: 'billing', id: '8412' });
  await until(async () => (await job.status()).state === 'failed');

  expect((await cli('dlq', 'redrive', 'invoices', '8412')).stdout).toBe('Redrove 1 dead letter.\n');
  await until(async () => (await job.status()).state === 'done');
  expect(await cli('dlq', 'redrive', 'invoices', '8412')).toMatchObject(
    refusal(1, 'has no dead letter'),
  );
});
