import { expect } from '@jest/globals';
import { BY_GROUP, effects } from '../support/flows.js';
import { decline } from '../support/handlers.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

scenario(
  'a letter whose message was replayed is neither redriven nor undone unasked',
  async (t) => {
    const { log, undoable } = effects();
    let isDown = true;
    const handler = t.handler({ retries: 0 }, async (_, ctx) => {
      await undoable(ctx, 'charge');
      if (isDown) decline();
      log.push('ship');
    });
    const app = await t.boot([handler]);
    const { admin } = app;
    const [before, replayed] = await app.addAll(t.stream, ['before', 'replayed']);
    await app.untilDeadLetters(t.stream, 2);
    isDown = false;
    await admin.seek(t.stream, { ...BY_GROUP, to: replayed, confirm: true });
    await until(() => log.includes('ship'));

    const letters = await admin.deadLetters(t.stream, { unsettled: true });
    expect(letters.map(({ messageId, wasReplayed }) => [messageId, wasReplayed])).toEqual([
      [before, undefined],
      [replayed, true],
    ]);
    expect((await admin.message(t.stream, replayed)).groups[0].wasReplayed).toBe(true);
    const ids = [letters[1].id];
    await expect(admin.redrive(t.stream, { ids })).rejects.toMatchObject({ code: 'LETTER_LOCKED' });
    await expect(admin.discard(t.stream, { ids, undo: true })).rejects.toMatchObject({
      consequence: expect.stringContaining('finished work would be undone'),
    });
    await expect(admin.discard(t.stream, { undo: true })).rejects.toMatchObject({
      messages: 1,
      spared: 1,
    });
    expect(await admin.redrive(t.stream)).toBe(1);
    expect(await admin.discard(t.stream, { undo: true, confirm: true })).toBe(0);
    expect(await admin.redrive(t.stream, { unlock: true })).toBe(1);
    await until(() => log.filter((line) => line === 'ship').length === 3);
    expect(log).not.toContain('undo charge');
  },
);
