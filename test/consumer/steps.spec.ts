import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { decline, range, streamHandler } from '../support/handlers.js';
import { lastingKeys } from '../support/lasting-keys.js';
import { GROUP } from '../support/scenario.js';
import { scenarios } from '../support/suite.js';
import { until } from '../support/until.js';

const scenario = scenarios();

scenario(
  'a retry skips a finished step, and repeats a failed one under the same key',
  async (t) => {
    const [charges, mails] = [[], []];
    const Handler = t.handler({ backoff: 0 }, async (_, { step, attempt }) => {
      await step('charge', (key) => charges.push(key));
      await step('mail', (key) => mails.push(key) && attempt < 3 && decline());
    });
    const app = await t.boot([Handler]);
    await app.streams.add(t.stream, 1);
    await t.drained();

    expect(charges).toHaveLength(1);
    expect(mails).toEqual([mails[0], mails[0], mails[0]]);
    expect(mails[0]).not.toBe(charges[0]);
  },
);

scenario('every run gets a result as it reads back from JSON', async (t) => {
  const plain = [undefined, null, 0, false, '', 'two\nlines', '12345678901234567890'];
  const runs = [];
  let actions = 0;
  const Handler = t.handler({ backoff: 0 }, async (_, { step, attempt }) => {
    const results = [...plain, { at: new Date(0), gone: undefined }];
    runs.push(
      await Promise.all(results.map((result, n) => step(`"\n${n}`, () => (actions++, result)))),
    );
    if (attempt === 1) decline();
  });
  const app = await t.boot([Handler]);
  await app.streams.add(t.stream, 1);
  await t.drained();

  const stored = [...plain, { at: '1970-01-01T00:00:00.000Z' }];
  expect(runs).toEqual([stored, stored]);
  expect(actions).toBe(stored.length);
});

scenario("a step's key differs by prefix, stream, group, message and name", async (t) => {
  const keys = [];
  const behave = (_, { step }) =>
    Promise.all(['a', 'b'].map((name) => step(name, (key) => keys.push(key))));
  const streams = [t.stream, `${t.stream}2`];
  for (const prefix of ['', 'other:']) {
    await t.boot(
      streams.flatMap((stream) =>
        ['x', 'y'].map((group) => streamHandler(stream, { group }, behave)),
      ),
      { prefix },
    );
    for (const stream of streams) {
      for (const id of [1, 2]) await t.redis.xadd(prefix + stream, `1-${id}`, '_payload', '1');
    }
  }
  await until(() => keys.length === 32);

  expect(new Set(keys).size).toBe(32);
});

scenario('a step survives the death of its process', async (t) => {
  const module = { lease: '1s' };
  const worker = await t.worker({ module, step: 'charge' }, () => t.gate().opened);
  await t.redis.xadd(t.stream, '*', '_payload', '1');
  const { ctx } = await until(() => worker.calls[0]);
  await worker.kill();
  const results = [];
  await t.boot(
    [t.handler({}, async (_, { step }) => results.push(await step('charge', () => 'again')))],
    module,
  );
  await t.drained();

  expect(ctx.stepResult).toEqual(expect.any(Number));
  expect(results).toEqual([ctx.stepResult]);
});

scenario('steps add up over redrives, and keep their keys', async (t) => {
  const [done, lastKeys] = [[], []];
  let runs = 0;
  const Handler = t.handler({ retries: 0 }, async (_, { step }) => {
    for (const n of range(++runs)) await step(`step ${n}`, () => done.push(n));
    await step('last', (key) => lastKeys.push(key) && runs < 3 && decline());
  });
  const app = await t.boot([Handler]);
  await app.streams.add(t.stream, { id: 1 });
  for (let round = 0; round < 2; round++) {
    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([{ payload: { id: 1 } }]);
    await app.admin.redrive(t.stream);
  }
  await until(() => lastKeys.length === 3);

  expect(done).toEqual([0, 1, 2]);
  expect(new Set(lastKeys).size).toBe(1);
});

scenario('a step still in flight when its run fails is not run again', async (t) => {
  let [charges, runs, finished] = [0, 0, false];
  const Handler = t.handler({ retries: 0 }, async (_, { step }) => {
    await Promise.all([
      step('charge', () => sleep(200, ++charges)),
      step('mail', () => ++runs === 1 && decline()),
    ]);
    finished = true;
  });
  const app = await t.boot([Handler]);
  await app.streams.add(t.stream, 1);
  await app.untilDeadLetters(t.stream, 1);
  await app.admin.redrive(t.stream);
  await until(() => finished);

  expect(charges).toBe(1);
});

scenario('a timed-out run keeps the step that it finishes, and starts no other', async (t) => {
  const actions = [];
  // On a busy machine any run can time out before its step, so it has retries to spare.
  const Handler = t.handler(
    { timeout: 300, backoff: 0, retries: 20 },
    async (_, { step, signal }) => {
      await step('charge', async () => {
        actions.push({ name: 'charge', hasTimedOut: signal.aborted });
        await until(() => signal.aborted);
      });
      await step('ship', () => actions.push({ name: 'ship', hasTimedOut: signal.aborted }));
    },
  );
  const app = await t.boot([Handler]);
  await app.streams.add(t.stream, 1);
  await t.drained();

  expect(actions).toEqual([
    { name: 'charge', hasTimedOut: false },
    { name: 'ship', hasTimedOut: false },
  ]);
});

scenario.ownServer('a step is stored through a lost reply', async (t) => {
  const proxy = await t.proxy(await t.server());
  let charges = 0;
  let cut: Promise<void> | undefined;
  const results = [];
  const Handler = t.handler({ backoff: 0 }, async (_, { step, attempt }) => {
    cut ??= proxy.cutBeforeReply(/receipt-1/);
    results.push(await step('charge', () => `receipt-${++charges}`));
    if (attempt === 1) decline();
  });
  const app = await t.boot([Handler], { connection: proxy.url });
  await app.streams.add(t.stream, 1);
  await until(() => results.length === 2);
  await cut;

  expect(results).toEqual(['receipt-1', 'receipt-1']);
});

scenario.ownServer("an abandoned run's step is stored before its retry starts", async (t) => {
  const proxy = await t.proxy(await t.server());
  const allow = proxy.refuseScripts('receipt-1');
  let charges = 0;
  const replayed = [];
  // On a busy machine any run can time out, so it has retries to spare.
  const Handler = t.handler({ timeout: 100, backoff: 0, retries: 20 }, async (n, { step }) => {
    const isRetry = charges > 0;
    const receipt = await step('charge', () => n && `receipt-${++charges}`);
    if (isRetry) replayed.push(receipt);
  });
  const app = await t.boot([Handler], { connection: proxy.url, lease: '1s' });
  // A script's first call holds its source, and is too long for the proxy to match.
  await app.streams.add(t.stream, 0);
  await until(
    async () => Handler.calls.length > 0 && !(await app.groupStats(t.stream, GROUP)).pending,
  );
  await app.streams.add(t.stream, 1);
  await until(() => charges === 1);
  // Past the timeout and one more lease, when the run is abandoned.
  await sleep(2000);
  allow();

  await until(() => replayed.length > 0);
  expect({ charges, replayed: replayed[0] }).toEqual({ charges: 1, replayed: 'receipt-1' });
});

for (const [misuse, behave, message] of [
  [
    'a name used twice',
    (step) => step('a', () => 1).then(() => step('a', () => 2)),
    /"a" was used twice/,
  ],
  [
    'a result that JSON would change',
    (step) => step('a', () => ({ total: NaN })),
    /result\.total is NaN/,
  ],
  [
    'results past the size limit',
    (step) => Promise.all(['a', 'b'].map((name) => step(name, () => 'x'.repeat(1500)))),
    /maxMessageBytes/,
  ],
] as any[]) {
  scenario(`${misuse} is a dead letter at once`, async (t) => {
    const app = await t.boot([t.handler({}, (_, { step }) => behave(step))], {
      maxMessageBytes: 2048,
    });
    await app.streams.add(t.stream, 1);

    expect(await app.untilDeadLetters(t.stream, 1)).toMatchObject([
      { reason: 'unrecoverable', attempts: 1, error: { message: expect.stringMatching(message) } },
    ]);
  });
}

scenario.ownServer('steps go with the acknowledgement, or with the dead letter', async (t) => {
  const { url } = await t.server();
  let isFixed = false;
  const Handler = t.handler({ retries: 1, backoff: 0 }, async (fate, { step, attempt }) => {
    await step('charge', () => 'receipt');
    if (fate !== 'succeeds' && !isFixed && (fate !== 'is retried' || attempt === 1)) decline();
  });
  const app = await t.boot([Handler], { connection: url });
  await app.addAll(t.stream, ['succeeds', 'is retried', 'is redriven', 'is discarded']);
  const [first, second] = await app.untilDeadLetters(t.stream, 2);
  isFixed = true;
  await app.admin.redrive(t.stream, { ids: [first.id] });
  await app.admin.discard(t.stream, { ids: [second.id] });
  await until(() => Handler.calls.length === 8);
  await app.close();

  const redis = t.client(url);
  expect(await lastingKeys(redis)).toEqual([t.stream]);
  expect((await redis.xpending(t.stream, GROUP))[0]).toBe(0);
});

scenario(
  'a branch that outlives its failed run takes no step that would be forgotten',
  async (t) => {
    let [shipments, runs, finished] = [0, 0, false];
    const Handler = t.handler({ retries: 0 }, async (_, { step }) => {
      const fulfill = async () => {
        await step('charge', () => sleep(100));
        await step('ship', () => sleep(100, ++shipments));
      };
      await Promise.all([fulfill(), step('mail', () => ++runs === 1 && decline())]);
      finished = true;
    });
    const app = await t.boot([Handler]);
    await app.streams.add(t.stream, 1);
    await app.untilDeadLetters(t.stream, 1);
    await app.admin.redrive(t.stream);
    await until(() => finished);

    expect(shipments).toBe(1);
  },
);
