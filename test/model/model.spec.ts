import { afterAll, beforeAll, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Redis } from 'ioredis';
import { type RedisServer, startRedis } from '../../tools/redis/index.js';
import { range } from '../support/handlers.js';
import { until } from '../support/until.js';
import { agree } from './agreement.js';
import { commandsFor, deploy, optionsFor, settings, stop, windUp } from './commands.js';
import { Model } from './model.js';
import { System } from './system.js';

// Each seed is one case. For a longer search, set SEED and CASES.
const firstSeed = Number(process.env.SEED ?? 1);
const seeds = range(Number(process.env.CASES ?? 16)).map((index) => firstSeed + index);

/** The stream stays, and so does what a replay needs to give each step the right key. */
const KEPT = ['orders', '{orders}:generations:billing', '{orders}:salts:billing'];

const cases = settings.chain((setting) =>
  fc.record({
    setting: fc.constant(setting),
    options: optionsFor(setting),
    commands: fc.array(commandsFor(setting), { minLength: 30, maxLength: 90, size: 'max' }),
  }),
);

let server: RedisServer;
let redis: Redis;

beforeAll(async () => {
  server = await startRedis();
  redis = new Redis(server.url);
});

afterAll(async () => {
  await redis.quit();
  await server.stop();
});

async function check({ setting, options, commands }, prefix, log) {
  const model = new Model(setting);
  const system = await System.start(setting, server, redis, prefix);
  const world = { model, system, log };
  try {
    await deploy(world, options);
    for (const command of commands)
      if ((await command(world)) !== false) await agree(model, system);

    if (!model.options) await deploy(world, options);
    do await agree(model, system);
    while ((await windUp(world)) !== false);
    expect(model.in('finished')).toHaveLength(model.messages.length);
    // A message that was skipped while blocked or unread is forgotten only at the worker's next fetch.
    await until(async () => !/:(heads|spared):/.test(String(await system.lastingKeys())));
    await stop(world);
    expect((await system.lastingKeys()).filter((key) => !KEPT.includes(key))).toEqual([]);
  } finally {
    await system.close();
  }
}

test.concurrent.each(seeds)(
  'the model and Redis agree after every command: seed %i',
  async (seed) => {
    let lines: string[] = [];
    const show = (word) =>
      typeof word === 'string' ? word : JSON.stringify(word).replaceAll('"', '');
    const log = (...words) => void lines.push(words.filter(Boolean).map(show).join(' '));
    const { failed, errorInstance } = await fc.check(
      fc.asyncProperty(cases, (drawn) => {
        lines = [show(drawn.setting)];
        return check(drawn, `seed-${seed}:`, log);
      }),
      { seed, numRuns: 1, unbiased: true, endOnFailure: true },
    );
    if (failed)
      throw new Error(`${String(errorInstance)}\nAfter:\n${lines.join('\n')}\n`, {
        cause: errorInstance,
      });
  },
  300_000,
);
