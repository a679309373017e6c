import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import { DeadLetterHandler } from 'nestjs-redis-messaging';
import { startCli } from '../support/cli.js';
import { broadcastHandler, decline } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

/** Each makes the server refuse writes, and returns how to undo that. */
const FAULTS = {
  async MISCONF(redis, { dir }) {
    // A snapshot can't replace a folder.
    await mkdir(join(dir, 'dump.rdb'));
    await redis.config('SET', 'save', '3600 1');
    await redis.bgsave();
    await until(async () => (await redis.info()).includes('rdb_last_bgsave_status:err'));
    return async () => {
      await redis.config('SET', 'save', '');
      await rm(join(dir, 'dump.rdb'), { recursive: true, force: true });
    };
  },
  async NOREPLICAS(redis) {
    await redis.config('SET', 'min-replicas-to-write', 1);
    return () => redis.config('SET', 'min-replicas-to-write', 0);
  },
};
const FINDINGS = { MISCONF: /disk, and refuses/, NOREPLICAS: /min-replicas-to-write/ };

for (const [code, refuseWrites] of Object.entries(FAULTS)) {
  scenario.ownServer(`under ${code}, all that Redis allows works`, async (t) => {
    const server = await t.server();
    const redis = t.client(server.url);
    const options = { connection: server.url };
    class Mourner {
      @DeadLetterHandler(t.stream, { group: GROUP })
      mourn() {}
    }
    const earlier = await t.boot([t.handler({ retries: 0 }, decline), Mourner], options);
    await earlier.addAll(t.stream, [1, 2]);
    await earlier.untilDeadLetters(t.stream, 2);
    await earlier.close();
    await redis.xadd(t.stream, '*', '_payload', '"waiting"');
    // The counts no longer add up, so that reading them wants to store new ones.
    const [[letter]] = await redis.xrange(`{${t.stream}}:dlq`, '-', '+');
    await redis.xdel(`{${t.stream}}:dlq`, letter);
    const mend = await refuseWrites(redis, server);
    t.defer(mend);

    const [handler, news] = [t.handler(), broadcastHandler(t.channel)];
    const app = await t.boot([handler, news, Mourner], options);
    expect(await app.pubsub.publish(t.channel, 'hello')).toBe(1);
    await until(() => news.payloads.includes('hello'));
    expect(await app.groupStats(t.stream, GROUP)).toMatchObject({ lag: 1, deadLetters: 1 });
    expect(await app.admin.describe(t.stream)).toMatchObject({ length: 3 });
    expect((await app.admin.overview()).map(({ name }) => name)).toContain(t.stream);
    await expect(app.streams.add(t.stream, 4)).rejects.toMatchObject({
      outcome: 'not-sent',
      message: expect.stringContaining(code),
    });
    await expect(
      t.boot([t.handler({ group: 'new', startFrom: 'beginning' })], options),
    ).rejects.toThrow(code);

    const cli = (line) => startCli(line.split(' '), { REDIS_URL: server.url }).ended;
    for (const line of [
      'status',
      `status ${t.stream}`,
      `tail ${t.stream} --to now`,
      ...['list', 'causes', 'show'].map((command) => `dlq ${command} ${t.stream}`),
      `publish ${t.channel} 1`,
    ]) {
      expect({ line, ...(await cli(line)) }).toMatchObject({ line, code: 0 });
    }
    const stdout = expect.stringMatching(FINDINGS[code]);
    expect(await cli('doctor')).toMatchObject({ code: 5, stdout });

    await mend();
    await until(() => handler.payloads.includes('waiting'));
  });
}

scenario.ownServer(
  'a publish to a demoted primary fails, and is not lost in silence',
  async (t) => {
    const [old, promoted] = [await t.server(), await t.server()];
    const app = await t.boot([], { connection: old.url, sendTimeout: 1_000 });
    await t.client(old.url).replicaof(promoted.host, promoted.port);
    await expect(app.pubsub.publish(t.channel, 1)).rejects.toMatchObject({ outcome: 'not-sent' });
  },
);

scenario.ownServer(
  'doctor passes a primary that has a replica and no AOF, with a note',
  async (t) => {
    const { host, port, url } = await t.server({ args: ['--repl-diskless-sync-delay', '0'] });
    const doctor = () => startCli(['doctor', '--json'], { REDIS_URL: url }).ended;
    expect((await doctor()).code).toBe(5);

    await t.server({ args: ['--replicaof', host, String(port)] });
    const redis = t.client(url);
    await until(async () => (await redis.info()).includes('state=online'));
    const { code, stdout } = await doctor();
    expect({ code, ...JSON.parse(stdout) }).toEqual({
      code: 0,
      problems: [],
      notes: [expect.stringContaining('no append-only file')],
      unchecked: [],
    });
  },
);

scenario.ownServer('a message over proto-max-bulk-len is refused, with the cause', async (t) => {
  const server = await t.server({ args: ['--proto-max-bulk-len', '1mb'] });
  const app = await t.boot([], { connection: server.url, sendTimeout: '2s' });
  // Redis closes the socket in the middle of the write, so its reply is easily missed.
  for (let round = 0; round < 10; round++) {
    await expect(app.streams.add(t.stream, 'x'.repeat(6_000_000))).rejects.toMatchObject({
      outcome: 'not-sent',
      message: expect.stringContaining('invalid bulk length'),
    });
    await app.streams.add(t.stream, round);
  }
  expect(await t.client(server.url).xlen(t.stream)).toBe(10);
});
