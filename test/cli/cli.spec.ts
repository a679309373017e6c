import { get } from 'node:http';
import { afterAll, beforeAll, expect, jest, test } from '@jest/globals';
import { Redis } from 'ioredis';
import { Engine } from '../../libs/redis-messaging/src/engine.js';
import { checkModuleOptions } from '../../libs/redis-messaging/src/options/module-options.js';
import { startCluster } from '../../tools/redis/cluster.js';
import { startRedis } from '../../tools/redis/index.js';
import { startSentinel } from '../../tools/redis/sentinel.js';
import { commandsOf } from '../docs/pages.js';
import { CLI_WAIT_MS, startCli } from '../support/cli.js';
import { FaultProxy } from '../support/proxy.js';
import { until } from '../support/until.js';

// The tests run side by side, and each starts several processes.
jest.setTimeout(90_000);

const HOSTILE = '\u001b[2J\u009b31m\u202e\u0007\r';
const CONTROL = /[^\P{Cc}\n]|\p{Bidi_Control}/u;
/** Makes the program take its pipes for a terminal, so that a test can answer its prompt. */
const AS_TERMINAL =
  '--import=data:text/javascript,process.stdin.isTTY=process.stderr.isTTY=true;process.stderr.hasColors=()=>false';

let server;
let redis;
let prefixes = 0;
const cleanUps = [];

beforeAll(async () => {
  server = await startRedis({ aof: true });
  redis = new Redis(server.url);
});

afterAll(async () => {
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
  await redis.quit();
  await server.stop();
});

async function owned(starting) {
  const servers = await starting;
  cleanUps.push(() => servers.stop());
  return servers;
}

/** An app and a command line that share a prefix of their own. */
async function setUp(connection = server.url, flags = []) {
  const prefix = `app${++prefixes}:`;
  const app = new Engine(checkModuleOptions({ connection, prefix }));
  await app.connect();
  await app.start([]);
  cleanUps.push(() => app.close());
  const env = flags.length > 0 ? {} : { REDIS_URL: connection };
  const start = (...args) => startCli(['--prefix', prefix, ...flags, ...args], env);
  const cli = (...args) => start(...args).ended;
  const json = async (...args) => {
    const { code, stdout, stderr } = await cli(...args, '--json');
    if (code !== 0) throw new Error(`It exited with ${code}: ${stderr}`);
    return JSON.parse(stdout);
  };
  const group = async (stream = 'orders') => (await app.admin.describe(stream)).groups[0];
  /** Dead-letters each payload, and leaves no consumer running. */
  const fail = async (payloads, message = 'declined', stream = 'orders') => {
    const options = {
      group: 'fulfillment',
      retries: 0,
      concurrency: Math.ceil(payloads.length / 50),
    };
    const handler = await app.streams.consume(stream, options, () =>
      Promise.reject(new Error(message)),
    );
    await Promise.all(payloads.map((payload) => app.streams.add(stream, payload)));
    await until(async () => (await group(stream)).deadLetters === payloads.length);
    await handler.stop();
  };
  const startAtTerminal = (...args) =>
    startCli(['--prefix', prefix, ...args], { ...env, NODE_OPTIONS: AS_TERMINAL });
  return { app, prefix, start, startAtTerminal, cli, json, group, fail };
}

const linesOf = (stdout) =>
  stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

test.concurrent('bad usage says what is wrong, and no server is assumed', async () => {
  const cases = [
    [['status'], 'set REDIS_URL'],
    [['stats'], 'Did you mean "status"'],
    [['dlq', 'discard'], 'dlq discard <stream> [ids]'],
    [['status', '--yes'], 'no option --yes'],
    [['pause', 'orders', '-g', 'a', '-g', 'b'], 'given twice'],
    [['status', `--${HOSTILE}`], 'Unknown option'],
  ];
  for (const [args, words] of cases) {
    const { code, stdout, stderr } = await startCli(args, {}).ended;
    expect({ code, stdout, stderr }).toEqual({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining(words),
    });
    expect(stderr).not.toMatch(CONTROL);
  }
  expect(await startCli(['seek', '--help'], {}).ended).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('2h ago'),
  });
});

test.concurrent('no error holds a password, and a server that is gone exits with 3', async () => {
  const guarded = await startRedis({ args: ['--user', 'ops', 'on', '>right', '+@all'] });
  const url = `redis://ops:hunter2@${guarded.host}:${guarded.port}`;
  const run = (...args) => startCli(args, {}).ended;
  const results = await Promise.all([
    run('status', '-u', url),
    run('status', '-u', `${url}/x`),
    run('status', url),
    run(url),
  ]);
  await guarded.kill();
  results.push(await run('status', '-u', url, '--timeout', '200ms', '--json'));
  await guarded.stop();

  expect(results.map(({ code }) => code)).toEqual([3, 2, 2, 2, 3]);
  expect(JSON.stringify(results)).not.toContain('hunter2');
  expect(JSON.parse(results[4].stderr).error.message).toContain('raise --timeout');
});

test.concurrent('add sends what was typed, and makes no group', async () => {
  const { prefix, start, cli, json } = await setUp();
  const { id } = await json(
    'add',
    'orders',
    '{"id":12345678901234567890}',
    '--key',
    'k',
    '--header',
    'a=b=c',
  );
  const piped = start('add', 'orders', '-');
  piped.child.stdin.end('plain words\n');
  await piped.ended;

  expect((await cli('add', 'orders', '{id: 1}')).code).toBe(2);
  const [first, second, ...others] = await redis.xrange(`${prefix}orders`, '-', '+');
  expect(first).toEqual([
    id,
    expect.arrayContaining(['{"id":12345678901234567890}', 'k', '{"a":"b=c"}']),
  ]);
  expect([second[1], others]).toEqual([['_payload', '"plain words"'], []]);
  expect(await redis.xinfo('GROUPS', `${prefix}orders`)).toEqual([]);
});

test.concurrent('a queue is pushed to, shown, paused and resumed', async () => {
  const { prefix, cli, json } = await setUp();
  await json('add', 'emails', 'first', '--queue');
  expect(await json('add', 'emails', '{"to":"ann"}')).toEqual({ length: 2 });
  expect(await redis.lrange(`${prefix}emails`, 0, -1)).toEqual(['{"to":"ann"}', 'first']);
  expect((await cli('tail', 'emails')).stdout).toBe('"first"\n{"to":"ann"}\n');

  await redis.xgroup('CREATE', `{${prefix}emails}:jobs`, 'emails', '0', 'MKSTREAM');
  await json('pause', 'emails');
  expect((await cli('status')).stdout).toMatch(/emails +2 +\(queue\) +2 .* paused/);
  await json('resume', 'emails');
  expect((await json('status', 'emails')).groups).toMatchObject([{ isPaused: false }]);
});

test.concurrent(
  'tail shows broken, deep and binary entries, follows, and ends on Ctrl-C',
  async () => {
    const { prefix, start } = await setUp();
    const add = (...fields) => redis.xadd(`${prefix}orders`, '*', ...fields);
    await add('_payload', '{"cut');
    await add('_payload', '['.repeat(9000) + ']'.repeat(9000));
    await add('raw', Buffer.from([255, 27]));
    const tail = start('tail', 'orders', '--json');
    await until(() => tail.output.stdout.includes('base64'), CLI_WAIT_MS);
    await add('_payload', '"live"');
    await until(() => tail.output.stdout.includes('live'), CLI_WAIT_MS);
    tail.child.kill('SIGINT');

    const { code, stdout } = await tail.ended;
    expect(code).toBe(0);
    expect(linesOf(stdout).map(({ payload }) => payload)).toEqual([
      '{"cut',
      expect.stringMatching(/^\[\[\[/),
      { raw: { base64: '/xs=' } },
      'live',
    ]);
  },
);

test.concurrent('tail hears what publish sends to a pattern', async () => {
  const { start, json } = await setUp();
  const tail = start('tail', '--channel', 'user:*', '--limit', '1', '--json');
  await until(() => tail.output.stderr.includes('Listening'), CLI_WAIT_MS);

  expect(await json('publish', 'user:7', '42', '--text')).toEqual({ subscriptions: 1 });
  expect(linesOf((await tail.ended).stdout)).toEqual([{ channel: 'user:7', payload: '42' }]);
});

test.concurrent('a closed pipe ends a tail quietly', async () => {
  const { app, start } = await setUp();
  await app.streams.add('orders', 1);
  const tail = start('tail', 'orders');
  tail.child.stdout.destroy();

  expect(await tail.ended).toMatchObject({
    code: 0,
    stderr: 'Following "orders". Ctrl-C stops.\n',
  });
});

test.concurrent('control characters in names, payloads and errors are escaped', async () => {
  const { cli, json, fail } = await setUp();
  const stream = `a${HOSTILE}z`;
  await fail([{ [HOSTILE]: HOSTILE }], HOSTILE, stream);
  for (const args of [
    ['status'],
    ['dlq', 'list', stream],
    ['dlq', 'show', stream],
    ['tail', stream, '-n', '1'],
    ['dlq', 'show', stream, '--json'],
  ]) {
    const { stdout, stderr } = await cli(...args);
    expect(stdout).toContain('\\u009b');
    expect(stdout + stderr).not.toMatch(CONTROL);
  }
  expect(await json('dlq', 'list', stream)).toMatchObject([{ payload: { [HOSTILE]: HOSTILE } }]);
});

test.concurrent(
  'discard says how many and needs --yes, and a wrong name or id changes nothing',
  async () => {
    const { cli, json, group, fail } = await setUp();
    await fail([1, 2, 3]);
    const [first, second] = await json('dlq', 'list', 'orders');

    expect(await cli('dlq', 'discard', 'orders')).toMatchObject({
      code: 4,
      stderr: expect.stringMatching(/3 dead letters.*--yes/),
    });
    expect((await cli('dlq', 'discard', 'orders', first.id)).code).toBe(4);
    expect((await cli('dlq', 'discard', 'orders', '', '--yes')).code).toBe(2);
    expect((await cli('dlq', 'discard', 'orders', first.id, '1-1', '--yes')).code).toBe(1);
    expect((await cli('dlq', 'redrive', 'ordres')).code).toBe(1);
    expect(await group()).toMatchObject({ deadLetters: 3, lag: 0 });

    expect(await json('dlq', 'discard', 'orders', first.id, '--yes')).toMatchObject({ count: 1 });
    expect(await json('dlq', 'redrive', 'orders', second.id)).toMatchObject({ count: 1 });
    expect(await group()).toMatchObject({ deadLetters: 1, lag: 1 });
  },
);

test.concurrent(
  'Ctrl-C stops a long redrive, says how far it came, and loses nothing',
  async () => {
    const total = 10_000;
    const { prefix, start, group, fail } = await setUp();
    await fail([1]);
    const letters = `{${prefix}orders}:dlq`;
    const copy = `local fields = redis.call('XRANGE', KEYS[1], '-', '+')[1][2]
    for _ = 2, ARGV[1] do redis.call('XADD', KEYS[1], '*', unpack(fields)) end`;
    await redis.eval(copy, 1, letters, total);
    // The proxy runs in this process, so the redrive can't finish while the test is held up.
    const proxy = await owned(FaultProxy.start(server.port));
    const redrive = start('dlq', 'redrive', 'orders', '--json', '--url', proxy.url);
    await until(async () => (await redis.xlen(letters)) < total, CLI_WAIT_MS);
    redrive.child.kill('SIGINT');

    const { code, stdout } = await redrive.ended;
    const { count, interrupted } = JSON.parse(stdout);
    expect({ code, interrupted }).toEqual({ code: 130, interrupted: true });
    expect(await group()).toMatchObject({ lag: count, deadLetters: total - count });
  },
);

test.concurrent('seek replays and skips only with --yes', async () => {
  const { app, cli, json, group } = await setUp();
  const handler = await app.streams.consume('orders', { group: 'fulfillment' }, () => undefined);
  for (const order of [1, 2, 3]) await app.streams.add('orders', order);
  await until(async () => {
    const { lag, pending } = await group();
    return lag + pending === 0;
  });
  await handler.stop();

  expect(await cli('seek', 'orders', '2h', 'ago')).toMatchObject({
    code: 4,
    stderr: expect.stringContaining('run 3 message(s) again'),
  });
  expect(await json('seek', 'orders', '2h', 'ago', '--yes')).toMatchObject({ replayed: 3 });
  expect(await cli('seek', 'orders', '01/02/2026')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('ambiguous'),
  });
  expect(await cli('seek', 'orders', 'now')).toMatchObject({
    code: 4,
    stderr: expect.stringContaining('skip 3'),
  });
  expect((await group()).lag).toBe(3);
  expect(await json('seek', 'orders', 'now', '--yes')).toMatchObject({ skipped: 3 });
  expect((await group()).lag).toBe(0);
});

test.concurrent('seek says how many dead letters it does not replay', async () => {
  const { cli, json, fail } = await setUp();
  await fail([1, 2, 3]);

  expect(await cli('seek', 'orders', '2h', 'ago')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('3 dead letter(s) are not replayed'),
  });
  expect(await json('seek', 'orders', 'beginning')).toMatchObject({ replayed: 0, deadLetters: 3 });
});

test.concurrent('a move forward keeps what arrives while the prompt waits', async () => {
  const { app, startAtTerminal, group, fail } = await setUp();
  await fail([1]);
  await app.streams.add('orders', 'counted');
  const { child, output, ended } = startAtTerminal('seek', 'orders', 'now');
  await until(() => output.stderr.includes('skip 1 message'), CLI_WAIT_MS);
  await app.streams.add('orders', 'late');
  child.stdin.end('y\n');

  expect((await ended).stdout).toContain('It skipped 1 message.');
  expect((await group()).lag).toBe(1);
});

test.concurrent('doctor passes a sound setup', async () => {
  const { app, json } = await setUp();
  await app.streams.consume('orders', { group: 'fulfillment' }, () => undefined);
  await until(async () => (await app.admin.stats('orders')).groups[0].consumers === 1);

  expect(await json('doctor')).toEqual({ problems: [], notes: [], unchecked: [] });
});

test.concurrent('doctor finds each kind of problem, and gives its fix', async () => {
  const sick = await owned(startRedis());
  const { app, cli, fail } = await setUp(sick.url);
  await fail([1, 2, 3]);
  const [admin, deaf, loud] = [1, 2, 3].map(() => new Redis(sick.url));
  cleanUps.push(() => [admin, deaf].forEach((client) => client.disconnect()));
  await admin.config('SET', 'client-output-buffer-limit', 'pubsub 0 0 0');
  await deaf.subscribe('news');
  deaf.stream.pause();
  cleanUps.push(() => deaf.stream.resume());
  await until(async () => {
    await loud.publish('news', 'x'.repeat(2 ** 21));
    return /omem=\d{8}/.test(await admin.client('LIST'));
  });
  // Its own buffer would count as memory in use, and then shrink.
  await loud.quit();
  const used = Number(/used_memory:(\d+)/.exec(await admin.info())[1]);
  await admin.config(
    'SET',
    'maxmemory',
    Math.round(used * 1.1),
    'maxmemory-policy',
    'volatile-lru',
  );

  const { code, stdout } = await cli('doctor', '--max-length', '2', '--json');
  expect(code).toBe(5);
  expect(JSON.parse(stdout).problems).toEqual(
    ['eviction', 'persistence', 'memory', 'subscriber', 'consumers', 'retention'].map((check) => ({
      check,
      problem: expect.any(String),
      fix: expect.any(String),
    })),
  );

  await app.admin.pause('orders', { group: 'fulfillment' });
  await admin.acl('SETUSER', 'default', '-info', '-client');
  expect((await cli('doctor')).stdout).toMatch(/paused[^]*memory in INFO[^]*refuses CLIENT LIST/);
});

test.concurrent(
  'the dashboard answers only with its token, and under its own host name',
  async () => {
    const { start } = await setUp();
    const dashboard = start('dashboard', '--json');
    await until(() => dashboard.output.stdout.endsWith('\n'), CLI_WAIT_MS);
    const url = new URL(JSON.parse(dashboard.output.stdout).url);
    const statusOf = (path, headers = {}) =>
      new Promise((resolve, reject) => {
        get(new URL(path, url), { headers, agent: false }, (response) =>
          resolve(response.resume().statusCode),
        ).on('error', reject);
      });

    expect(url.hostname).toBe('127.0.0.1');
    expect([await statusOf(''), await statusOf('?call=overview')]).toEqual([200, 200]);
    expect(await statusOf('/?call=overview')).toBe(403);
    expect(await statusOf(`/${'x'.repeat(32)}/`)).toBe(403);
    expect(await statusOf('', { host: `localhost.example:${url.port}` })).toBe(403);
    dashboard.child.kill('SIGINT');
    expect((await dashboard.ended).code).toBe(0);
  },
);

test.concurrent('it works on a Cluster, and examines every master', async () => {
  const { connection } = await owned(startCluster({ nodeTimeout: 30_000 }));
  const [{ host, port }] = connection.cluster;
  const { cli, json, fail } = await setUp(connection, ['--cluster', '--url', `${host}:${port}`]);
  const names = ['a', 'b', 'c', 'd'];
  for (const name of names) await fail([1], 'declined', name);

  expect((await json('status')).streams.map(({ name }) => name)).toEqual(names);
  expect(await json('dlq', 'redrive', 'c')).toMatchObject({ count: 1 });
  expect((await cli('doctor')).stdout).toContain('in 3 servers and 4 streams');
  expect((await startCli(['status', '--url', `${host}:${port}`], {}).ended).stderr).toContain(
    'Add --cluster',
  );
});

test.concurrent('it works through Sentinel', async () => {
  const { connection } = await owned(startSentinel({ downAfter: 30_000 }));
  const urls = connection.sentinels.flatMap(({ host, port }) => [
    '--url',
    `redis://${host}:${port}`,
  ]);
  const { json, fail } = await setUp(connection, ['--sentinel', connection.name, ...urls]);
  await fail([1, 2]);

  expect(await json('dlq', 'redrive', 'orders')).toMatchObject({ count: 2 });
});

test.concurrent('the commands in the manual run', async () => {
  const { cli, fail } = await setUp();
  await fail([1]);
  const commands = commandsOf('docs/operating/cli.md', 'npx');

  expect(commands.length).toBeGreaterThan(0);
  for (const [, ...args] of commands)
    expect([args, await cli(...args)]).toMatchObject([args, { code: 0 }]);
});

test.concurrent('an answer covers only what was counted, and only a yes is a yes', async () => {
  const { prefix, startAtTerminal, fail } = await setUp();
  await fail([1, 2]);
  const letters = `{${prefix}orders}:dlq`;
  const { child, output, ended } = startAtTerminal('dlq', 'discard', 'orders');
  await until(() => output.stderr.includes('delete 2 dead letters'), CLI_WAIT_MS);
  const [[, fields]] = await redis.xrange(letters, '-', '+');
  await redis.xadd(letters, '*', ...fields);
  child.stdin.end(' Yes\n');
  expect(await ended).toMatchObject({ code: 0, stdout: 'Discarded 2 dead letters.\n' });
  expect(await redis.xlen(letters)).toBe(1);

  const second = startAtTerminal('dlq', 'discard', 'orders');
  await until(() => second.output.stderr.includes('delete 1 dead letter'), CLI_WAIT_MS);
  second.child.stdin.end('\n');
  expect((await second.ended).code).toBe(4);
  expect(await redis.xlen(letters)).toBe(1);
});
