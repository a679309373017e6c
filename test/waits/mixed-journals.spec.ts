import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { BY_GROUP, effects } from '../support/flows.js';
import { decline } from '../support/handlers.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';

const scenario = scenarios();

const begin = (name) => ({ begin: name });
const done = (name) => [name, name];
const RESERVED = [
  { version: 1 },
  { required: 'reserve' },
  { begin: 'reserve', generation: 0 },
  done('reserve'),
];

/** `begun` is from this release, and `added` is what 109a71c wrote once it had taken the message over. */
const CASES = {
  'a fallback': {
    added: [begin('wallet'), done('wallet')],
    pay: ({ final }, ctx) => final(ctx, 'card', decline).catch(() => final(ctx, 'wallet')),
    calls: ['card', 'ship'],
  },
  'a step inside a step': {
    added: [begin('charge'), begin('token'), done('token'), done('charge')],
    pay: ({ final }, ctx) => final(ctx, 'charge', () => final(ctx, 'token')),
    calls: ['ship'],
  },
  'steps side by side': {
    added: [begin('label'), done('label'), begin('mail'), done('mail')],
    pay: ({ final }, ctx) =>
      Promise.all([
        sleep(50).then(() => final(ctx, 'mail')),
        final(ctx, 'label').then(() => final(ctx, 'print')),
      ]),
    calls: ['print', 'ship'],
  },
  'the result of a step whose error was stored': {
    begun: [
      { required: 'card' },
      begin('card'),
      { threw: 'card' },
      { caught: 'card', call: 0, after: 'reserve', error: { name: 'Error', message: 'declined' } },
      { required: 'wallet' },
      begin('wallet'),
      { threw: 'wallet' },
    ],
    added: [begin('card'), done('card')],
    pay: ({ final }, ctx) => final(ctx, 'card').catch(() => final(ctx, 'wallet')),
    calls: ['ship'],
  },
};

for (const [title, { begun = [], added, pay, calls }] of Object.entries(CASES)) {
  scenario(`a message goes on after format 2 has added ${title} to its journal`, async (t) => {
    const all = effects();
    const lines = [...RESERVED, ...begun, ...added].map((line) => `${JSON.stringify(line)}\n`);
    const app = await t.boot([
      t.handler({ retries: 1, backoff: 0 }, async (_, ctx) => {
        if (ctx.attempt === 1) {
          await t.redis.hset(`{${t.stream}}:history:${GROUP}`, `steps:${ctx.id}`, lines.join(''));
          throw new Error('The next run reads that journal.');
        }
        await all.undoable(ctx, 'reserve');
        await pay(all, ctx);
        return all.final(ctx, 'ship');
      }),
    ]);
    const job = await app.streams.submit(t.stream, 1, BY_GROUP);

    expect(await job.result()).toBe('ship');
    expect(all.log).toEqual(calls);
  });
}
