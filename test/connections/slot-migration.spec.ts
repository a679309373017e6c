import { expect, test } from '@jest/globals';
import { defineSignal } from 'nestjs-redis-messaging';
import { scheduleIndexKey } from '../../libs/redis-messaging/src/wire/keys.js';
import { hasAtomicMigration, untilTurnedAway } from '../support/migration.js';
import { replicaPair } from '../support/replica-pair.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const INDEX = scheduleIndexKey('');

/** Until its first key has moved, a migrating slot admits a script that it may then cut short. */
async function migration(t) {
  const cluster = await t.cluster({ nodeTimeout: 30_000 });
  const app = await t.boot([], { connection: cluster.connection });
  const length = async () => cluster.ask(await cluster.masterOf(t.stream), 'xlen', t.stream);
  const migrate = async (key, midway) => {
    const source = await cluster.masterOf(key);
    await cluster.ask(source, 'config', 'resetstat');
    await cluster.migrateSlot(key, () => midway(source), 0);
  };
  return { cluster, app, length, migrate };
}

scenario.ownServer('a batch of writes waits for a migration, and is added whole', async (t) => {
  const { cluster, app, length, migrate } = await migration(t);
  const signal = defineSignal(t.stream, 'packed').for(1);
  await app.streams.schedule(t.stream, 0, { delay: '1h' });

  let writes = Promise.resolve([]);
  await migrate(t.stream, (source) => {
    writes = Promise.allSettled([app.streams.add(t.stream, 1), app.streams.signal(signal)]);
    return untilTurnedAway(cluster, source);
  });
  expect(await writes).toMatchObject([{ status: 'fulfilled' }, { value: true }]);
  expect(await length()).toBe(1);
});

scenario.ownServer("a stream's last schedule is added after a migration", async (t) => {
  const { cluster, app, length, migrate } = await migration(t);
  await app.streams.schedule(t.stream, 1, { delay: '1h' });
  const index = await cluster.masterOf(INDEX);
  const [row] = await cluster.ask(index, 'zrange', INDEX, 0, 0);

  await migrate(t.stream, async (source) => {
    await cluster.ask(index, 'zadd', INDEX, Date.now(), row);
    await untilTurnedAway(cluster, source);
  });
  await until(async () => (await length()) === 1);
  expect(app.eventsOf('error')).toEqual([]);
});

scenario.ownServer("the schedule index's only row outlasts a migration", async (t) => {
  const { cluster, app, length, migrate } = await migration(t);
  const debounce = (delay) => app.streams.schedule(t.stream, 1, { delay, debounceKey: 'cart' });
  await debounce('1h');

  await migrate(INDEX, async (source) => {
    await debounce('100ms');
    await until(async () => (await cluster.ask(source, 'keys', INDEX)).length === 0);
  });
  expect(await length()).toBe(1);
  expect(app.eventsOf('error')).toEqual([]);
});

scenario.ownServer('a reader that follows its slot to another node is no outage', async (t) => {
  const cluster = await t.cluster({ nodeTimeout: 30_000, hasReplicas: false, aof: false });
  const handler = t.handler();
  const app = await t.boot([handler], { connection: cluster.connection });
  const untilReaderIsOn = (node) =>
    until(async () => / flags=b .* cmd=xread/.test(await cluster.ask(node, 'client', 'list')));

  await untilReaderIsOn(await cluster.masterOf(t.stream));
  await untilReaderIsOn(await cluster.migrateSlot(t.stream));
  await app.streams.add(t.stream, 1);
  await until(() => handler.calls.length === 1);
  expect(app.eventsOf('connection')).toEqual([]);
});

const atomic = (await hasAtomicMigration()) ? scenario.ownServer : test.skip;

for (const hasReplicas of [false, true]) {
  const cluster = `a Cluster ${hasReplicas ? 'with' : 'without'} replicas`;
  atomic(`atomic migrations under load, on ${cluster}, lose and double nothing`, async (t) => {
    const servers = await t.cluster({ nodeTimeout: 30_000, hasReplicas });
    const { connection } = servers;
    const handler = t.handler({ ordered: true, concurrency: 4 }, (n, ctx) =>
      ctx.step('book', () => n),
    );
    const app = await t.boot([handler], { connection });
    const sent = [];
    let isSending = true;
    const sending = Promise.all(
      ['a', 'b', 'c'].map(async (key) => {
        for (let n = 0; isSending; n++) {
          await app.streams.add(t.stream, `${key}${n}`, { key });
          sent.push(`${key}${n}`);
          await until(() => sent.length - handler.calls.length < 15);
        }
      }),
    );
    const untilMoreHaveRun = (before = handler.calls.length) =>
      Promise.race([sending, until(() => handler.calls.length > before + 30)]);

    try {
      // The slot comes back to a master that has been a migration's source.
      for (let moves = 0; moves < 3; moves++) {
        await untilMoreHaveRun();
        await servers.migrateSlotAtomically(t.stream);
      }
      await untilMoreHaveRun();
    } finally {
      isSending = false;
      await sending;
    }
    await (
      await t.boot([], { connection })
    ).streams.add(t.stream, 'from a new process', { key: 'f' });
    sent.push('from a new process');
    await until(() => handler.calls.length >= sent.length);

    const inKeyOrder = (payloads) => payloads.toSorted((a, b) => a[0].localeCompare(b[0]));
    expect(inKeyOrder(handler.payloads)).toEqual(inKeyOrder(sent));
    expect(await servers.ask(await servers.masterOf(t.stream), 'xlen', t.stream)).toBe(sent.length);
    for (const master of await servers.masters()) {
      if (!hasReplicas)
        expect(await servers.ask(master, 'info', 'commandstats')).not.toContain('cmdstat_wait:');
    }
    expect(app.eventsOf('error')).toEqual([]);
    expect(t.logged('warn', hasReplicas ? /./ : /^(?!.*it has no replica online)/)).toEqual([]);
  });
}

scenario.ownServer("a reset of Redis's statistics hides no replica that has left", async (t) => {
  const { primary, replica } = await replicaPair(t);
  const redis = t.client(primary.url);
  await redis.config('RESETSTAT');
  await until(async () => (await redis.info('commandstats')).includes('cmdstat_replconf:'));
  await replica.kill();
  await until(async () => (await redis.info('replication')).includes('connected_slaves:0'));

  const app = await t.boot([], { connection: primary.url, sendTimeout: 800 });
  await expect(app.streams.add(t.stream, 1)).rejects.toMatchObject({ outcome: 'unknown' });
});
