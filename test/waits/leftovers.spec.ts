import { expect } from '@jest/globals';
import {
  BY_GROUP,
  effects,
  giveUp,
  partHandler,
  partsOf,
  untilFinished,
} from '../support/flows.js';
import { decline } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();
const BRIEFLY = { ...BY_GROUP, keepFor: 100 };
const TRIM = { maxLength: 0 };

scenario("S14: children's results go once their parent has them", async (t) => {
  const results = [];
  const parent = t.handler({}, async (_, ctx) => {
    results.push(await ctx.child('part', partsOf(t), 1, BRIEFLY));
  });
  const app = await t.boot([parent, partHandler(t, {}, () => 'a result')]);
  await app.streams.add(t.stream, 'order');
  await until(() => results.length === 1);

  const holders = `local count = 0
    for _, key in ipairs(redis.call('KEYS', KEYS[1])) do
      local values = redis.call('TYPE', key).ok == 'hash' and redis.call('HVALS', key) or {}
      if string.find(table.concat(values), 'a result') then count = count + 1 end
    end
    return count`;
  await until(async () => (await t.redis.eval(holders, 1, `{${partsOf(t)}}:*`)) === 0);
  expect(results).toEqual(['a result']);
});

for (const way of ['replay', 'redrive']) {
  scenario(`S14: an undone child is remembered until no ${way} can run it again`, async (t) => {
    const { keys, undoable } = effects();
    const parent = t.handler({ retries: 0 }, async (_, ctx) => {
      await ctx.children('parts', partsOf(t), [1], BRIEFLY);
      if (way === 'redrive') decline();
    });
    const part = partHandler(t, {}, async (_, ctx) => {
      await undoable(ctx, 'charge');
      giveUp();
    });
    const retention = { [partsOf(t)]: TRIM, ...(way === 'redrive' && { [t.stream]: TRIM }) };
    const app = await t.boot([parent, part], { retention, lease: '1s' });
    const generations = `{${partsOf(t)}}:generations:${GROUP}`;
    // A row of a message that has gone shows when a repair has looked at the hash.
    const untilRepaired = async () => {
      await t.redis.hset(generations, '1-1 witness', '0 noted 1');
      await until(async () => !(await t.redis.hexists(generations, '1-1 witness')));
    };
    await app.streams.add(t.stream, 'order');
    await app.untilDeadLetters(partsOf(t), 1);
    await untilFinished(app, t.stream);
    if (way === 'redrive') await app.untilDeadLetters(t.stream, 1);
    await app.admin.discard(partsOf(t), { confirm: true });
    await until(async () => (await t.redis.xlen(partsOf(t))) === 0);
    await untilRepaired();
    await untilRepaired();
    expect(await t.redis.hlen(generations)).toBe(2);
    expect(keys.charge).toHaveLength(1);

    if (way === 'redrive') await app.admin.discard(t.stream, { confirm: true });
    else await t.redis.xtrim(t.stream, 'MAXLEN', 0);
    await until(async () => !(await t.redis.exists(generations)));
  });
}
