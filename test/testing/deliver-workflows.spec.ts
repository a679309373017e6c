import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, jest, test } from '@jest/globals';
import {
  defineSignal,
  QueueHandler,
  StreamBatchHandler,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import { deliver } from 'nestjs-redis-messaging/testing';
import { compile } from '../support/app.js';
import { decline, recorder, streamHandler } from '../support/handlers.js';

const Packed = defineSignal('orders', 'packed');
const undo = () => {};

const charge = (ctx, name = 'charge', refund: any = undo) =>
  ctx.step(name, () => 'ch_1', { undo: refund });
const packed = (ctx, name = 'packed') => ctx.waitFor(name, Packed.for(name), { timeout: '3d' });

/** Resolves to a function that delivers a message to this code. */
async function codeOf(behave, options = {}) {
  const handler = streamHandler('orders', { group: 'shop', ...options }, (_, ctx) => behave(ctx));
  const module = await compile({ providers: [handler] });
  return (steps?, more = {}): Promise<any> => deliver(module, 'orders', 1, { steps, ...more });
}

function fulfill({ refund = undo as any, ship = (() => 'parcel') as any } = {}) {
  return async (ctx) => {
    await charge(ctx, 'charge', refund);
    if (!(await packed(ctx))) return ctx.cancel('Never packed.');
    await ctx.step('ship', ship);
  };
}

describe('how a workflow stops', () => {
  test('spent retries keep the steps, and the next delivery is the redrive', async () => {
    const [refund, ship] = [jest.fn(), jest.fn().mockImplementationOnce(decline)];
    const run = await codeOf(fulfill({ refund, ship }), { retries: 0 });
    const letter = await run({ packed: 1 });
    expect(letter).toEqual({
      status: 'dead-letter',
      reason: 'failed',
      error: new Error('card declined'),
      steps: { charge: 'ch_1', packed: 1 },
      notUndone: ['charge'],
    });
    expect(await run(letter.steps)).toMatchObject({ status: 'acknowledged' });
    expect(refund).not.toHaveBeenCalled();
    expect(ship.mock.calls[1][0]).toBe(ship.mock.calls[0][0]);
  });

  test('ctx.cancel undoes, and gives its reason', async () => {
    const refund = jest.fn();
    const run = await codeOf(fulfill({ refund }));
    expect(await run({ ...(await run()).steps, packed: undefined })).toEqual({
      status: 'cancelled',
      reason: 'Never packed.',
      undone: ['charge'],
      steps: {},
    });
    expect(refund.mock.calls).toEqual([['ch_1', expect.any(String)]]);
    const bare = await codeOf((ctx) => ctx.cancel('Empty.'));
    expect(await bare()).toEqual({ status: 'cancelled', reason: 'Empty.', undone: [], steps: {} });
  });

  test('a cancelled message whose undo fails only tries its undo again', async () => {
    const refund = jest.fn().mockImplementationOnce(decline).mockImplementationOnce(decline);
    const run = await codeOf(fulfill({ refund }), { retries: 1 });
    const first = await run({ packed: undefined });
    expect(first).toMatchObject({ status: 'retry', error: { message: 'card declined' } });
    const letter = await run(first.steps, { attempt: 2 });
    expect(letter).toMatchObject({ status: 'dead-letter', reason: 'cancelled' });
    expect(letter.notUndone).toEqual(['charge']);
    expect(await run(letter.steps)).toMatchObject({ status: 'cancelled', reason: 'Never packed.' });
  });

  test('after UnrecoverableError, a redrive waits again and charges under a new key', async () => {
    const keys = [];
    const run = await codeOf(async (ctx) => {
      await ctx.step('charge', (key) => keys.push(key), { undo });
      if (!(await packed(ctx))) throw new UnrecoverableError('Never packed.');
    });
    const letter = await run({ packed: undefined });
    expect(letter).toMatchObject({ reason: 'unrecoverable', undone: ['charge'] });
    expect(await run(letter.steps)).toMatchObject({ status: 'suspended', waits: ['packed'] });
    expect(await run({ ...letter.steps, packed: 1 })).toMatchObject({ status: 'acknowledged' });
    expect(keys[1]).not.toBe(keys[0]);
  });

  test("onExhausted: 'undo' stops at the point of no return", async () => {
    const run = await codeOf(fulfill({ ship: decline }), { retries: 0, onExhausted: 'undo' });
    const letter = await run({ packed: 1 });
    expect([letter.undone, letter.notUndone]).toEqual([undefined, ['charge']]);
    expect(letter.error.message).toContain('Undoing stopped at "ship"');
  });

  test('a child with no undo stands, though the test wrote its result', async () => {
    const run = await codeOf(async (ctx) => {
      await charge(ctx);
      await ctx.child('label', 'labels', 1, { group: 'printer' });
      return ctx.cancel('Too late.');
    });
    for (const steps of [{}, (await run()).steps])
      expect(await run({ ...steps, label: 1 })).toMatchObject({ notUndone: ['charge'] });
  });

  test("a step's own retries run at once", async () => {
    const attempts = [];
    const ship = (_key, { attempt }) => attempts.push(attempt) && decline();
    const run = await codeOf((ctx) => ctx.step('ship', ship, { retries: 2, backoff: '1h' }));
    expect(await run()).toEqual({
      status: 'dead-letter',
      reason: 'failed',
      error: expect.objectContaining({ code: 'STEP_FAILED' }),
      steps: {},
    });
    expect(attempts).toEqual([1, 2, 3]);
  });

  test('a handler goes on after a race, through work outside a step', async () => {
    const run = await codeOf(async (ctx) => {
      await Promise.race([packed(ctx), ctx.sleep('late', '30d')]);
      await sleep(5);
      return ctx.step('ship', () => 'parcel');
    });
    expect(await run({ packed: 1 })).toMatchObject({ status: 'acknowledged', result: 'parcel' });
  });
});

describe('names that the test writes', () => {
  test('one that the handler never reaches is refused', async () => {
    const run = await codeOf(fulfill());
    const refusal = /has "paked", which .* called "charge", "packed", and ended as 'suspended'/;
    await expect(run({ paked: 1 })).rejects.toThrow(refusal);
    await expect(run({ ...(await run()).steps, paked: 1 })).rejects.toThrow(refusal);
  });

  test('the steps between them run, even under a version', async () => {
    const ship = jest.fn();
    const run = await codeOf(
      async (ctx) => {
        await fulfill({ ship })(ctx);
        return [ctx.version, await packed(ctx, 'delivered'), await ctx.step('mail', decline)];
      },
      { version: 2 },
    );
    expect((await run({ mail: 3, delivered: 2, packed: 1 })).result).toEqual([2, 2, 3]);
    expect(ship).toHaveBeenCalledTimes(1);
  });

  test('a stored result can be replaced', async () => {
    const refund = jest.fn();
    const run = await codeOf(fulfill({ refund }));
    await run({ ...(await run()).steps, charge: 'ch_2', packed: undefined });
    expect(refund.mock.calls[0][0]).toBe('ch_2');
  });

  test('they work for a queue and a batch', async () => {
    const providers = [
      recorder<any>(QueueHandler('mails'), (_, ctx) => ctx.step('send', decline)),
      recorder(StreamBatchHandler('rows', { group: 'a' }), ([{ ctx }]) =>
        ctx.step('send', decline),
      ),
    ];
    const module = await compile({ providers });
    for (const stream of ['mails', 'rows'])
      expect(await deliver(module, stream, 1, { steps: { send: 7 } })).toMatchObject({ result: 7 });
  });
});

describe("the old code's steps", () => {
  const waiting = async (behave = fulfill()) => (await (await codeOf(behave))()).steps;

  test('give STEPS_CHANGED for a renamed step, which is not called', async () => {
    const pay = jest.fn();
    const run = await codeOf((ctx) => ctx.step('pay', pay, { undo }).then(() => packed(ctx)));
    const steps = await waiting();
    for (const given of [steps, { ...steps, packed: 1, delivered: 1 }]) {
      expect(await run(given)).toMatchObject({
        status: 'retry',
        error: { code: 'STEPS_CHANGED', message: expect.stringMatching(/"charge".*"pay"/) },
      });
    }
    expect(pay).not.toHaveBeenCalled();
  });

  test('go on past a removed wait', async () => {
    const run = await codeOf((ctx) => charge(ctx).then(() => ctx.step('ship', () => 1)));
    const steps = await waiting();
    for (const given of [steps, { ...steps, packed: 1 }])
      expect(await run(given)).toMatchObject({ status: 'acknowledged' });
  });

  test('hold an error that was gone on from, and steps that ran side by side', async () => {
    const card = jest.fn(decline);
    const pay = (ctx) => ctx.step('card', card).catch(() => charge(ctx));
    const mail = (ctx) => ctx.step('mail', () => 1);
    const steps = await waiting((ctx) =>
      Promise.all([pay(ctx), mail(ctx)]).then(() => packed(ctx)),
    );
    const run = await codeOf((ctx) => Promise.all([mail(ctx), pay(ctx)]).then(() => packed(ctx)));
    expect(await run({ ...steps, packed: 1 })).toMatchObject({ status: 'acknowledged' });
    expect(card).toHaveBeenCalledTimes(1);
  });

  test('keep their version, and an older handler leaves a newer message', async () => {
    const screened = async (ctx) => {
      if (ctx.version >= 2) await charge(ctx, 'screen');
      return fulfill()(ctx);
    };
    const run = await codeOf(screened, { version: 2 });
    expect((await run(await waiting())).steps).toEqual({ charge: 'ch_1' });
    expect((await run({}, { version: 1 })).steps).toEqual({ charge: 'ch_1' });
    const { steps } = await run();
    expect(steps).toEqual({ screen: 'ch_1', charge: 'ch_1' });
    expect(await (await codeOf(fulfill()))(steps)).toMatchObject({ status: 'left', version: 2 });
  });

  test('are those of version 1 if it failed before any step', async () => {
    const { steps } = await (await codeOf(decline))();
    const run = await codeOf((ctx) => ctx.version, { version: 2 });
    expect((await run(steps, { attempt: 2 })).result).toBe(1);
    expect((await run({}, { attempt: 2 })).result).toBe(2);
  });
});
