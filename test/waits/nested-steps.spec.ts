import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from '@jest/globals';
import {
  BY_GROUP,
  effects,
  giveUp,
  replayBesideLetters,
  untilFinished,
  untilState,
  untilSuspended,
} from '../support/flows.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

scenario('a cancel undoes a step that has steps inside it, and the steps before', async (t) => {
  const { log, undoable, final } = effects();
  const app = await t.boot([
    t.handler({}, async (_, ctx) => {
      await undoable(ctx, 'reserve');
      await undoable(ctx, 'charge', async () => {
        await nextTurn();
        await final(ctx, 'token', () => final(ctx, 'login'));
      });
      await ctx.sleep('rest', '1h');
    }),
  ]);
  const job = await app.streams.submit(t.stream, 1, BY_GROUP);
  await untilSuspended(app, t.stream);

  expect(await job.cancel()).toBe(true);
  expect((await untilState(job, 'cancelled')).standing ?? []).toEqual([]);
  expect(log).toEqual(['reserve', 'charge', 'token', 'login', 'undo charge', 'undo reserve']);
});

scenario('a step inside one with no undo is still a point of no return', async (t) => {
  const { log, undoable, final } = effects();
  const app = await t.boot([
    t.handler({}, async (_, ctx) => {
      await undoable(ctx, 'charge');
      await final(ctx, 'ship', () => final(ctx, 'label').then(giveUp));
    }),
  ]);
  await app.streams.add(t.stream, 1);

  expect((await app.untilDeadLetters(t.stream, 1))[0].notUndone).toEqual(['charge']);
  expect(log).toEqual(['charge', 'ship', 'label']);
});

for (const again of ['redrive', 'replay']) {
  scenario(`a ${again} runs the inner steps of an undone step with new keys`, async (t) => {
    const { log, keys, undoable, final } = effects();
    const app = await t.boot([
      t.handler({}, async (_, ctx) => {
        await undoable(ctx, 'charge', () => final(ctx, 'token'));
        if (keys.charge.length === 1) giveUp();
      }),
    ]);
    await app.streams.add(t.stream, 1);
    const [letter] = await app.untilDeadLetters(t.stream, 1);
    expect(letter).toMatchObject({ undone: ['charge'], notUndone: [] });
    expect(letter.steps).toEqual({});

    if (again === 'redrive') await app.admin.redrive(t.stream, { ids: [letter.id] });
    else await replayBesideLetters(t);
    await until(() => log.length === 5);
    await untilFinished(app, t.stream);
    expect(log).toEqual(['charge', 'token', 'undo charge', 'charge', 'token']);
    expect(new Set(keys.token).size).toBe(2);
  });
}
