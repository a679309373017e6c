import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, before, it } from 'node:test';
import { AWKWARD, bootApp, range, REFUSED, STREAM } from './support/app.js';

const PAYLOAD = { [AWKWARD]: AWKWARD, lines: 'a\nb\u0000' };

/** What must hold for every file in `orms`, with the app and the ORM both on `url`. */
export function ormCases(servers, url, name) {
  let app, orm;
  before(async () => {
    orm = await (await import(`./orms/${name}.js`)).connect(url);
    app = await bootApp(servers, url);
  });
  after(() => Promise.all([app?.nest.close(), orm?.close()]));

  const add = (tx, payload) => app.outbox.add(tx, STREAM, payload);
  const entries = (label) => servers.count('entries WHERE label = $1', [label]);
  const rolledBack = (work) =>
    assert.rejects(
      orm.transaction(async (tx) => {
        await work(tx);
        throw new Error('Changed my mind');
      }),
      /Changed my mind/,
    );

  async function assertRefused(handle, error) {
    const ctx = await app.context(orm);
    const inboxRows = await app.count('inbox');
    let runs = 0;
    await assert.rejects(add(handle, 'refused'), error);
    await assert.rejects(
      app.inbox.once(handle, ctx, 'refused', () => runs++),
      error,
    );
    assert.deepEqual([runs, await app.count('inbox'), await app.arrivals(orm)], [0, inboxRows, []]);
  }

  void it('sends a message whose transaction commits', async () => {
    const label = randomUUID();
    await orm.transaction(async (tx) => {
      await orm.insert(tx, label);
      await app.outbox.add(tx, STREAM, PAYLOAD, { key: AWKWARD });
    });
    assert.deepEqual([await app.arrivals(orm), await entries(label)], [[PAYLOAD], 1]);
  });

  void it('sends none after a rollback', async () => {
    await rolledBack((tx) => add(tx, PAYLOAD));
    assert.deepEqual(await app.arrivals(orm), []);
  });

  void it('refuses the top-level object', async () => {
    for (const handle of orm.topLevel) await assertRefused(handle, REFUSED);
  });

  void it('refuses a handle after its commit, and after its rollback', async () => {
    const stale = [];
    await orm.transaction(async (tx) => void stale.push(tx));
    await rolledBack((tx) => stale.push(tx));
    // Some libraries refuse it themselves, in their own words.
    const ended =
      /needs an open transaction|already (released|complete|closed|committed|rolled back)|has been called on this transaction/;
    for (const handle of stale) await assertRefused(handle, ended);
  });

  void it('keeps the order of concurrent adds', async () => {
    await orm.transaction((tx) => Promise.all(range(20).map((index) => add(tx, index))));
    assert.deepEqual(await app.arrivals(orm), range(20));
  });

  void it('keeps concurrent transactions apart', async () => {
    await Promise.all(
      range(6).map((owner) =>
        (owner % 2 ? rolledBack : orm.transaction)((tx) =>
          Promise.all(range(3).map((index) => add(tx, [owner, index]))),
        ),
      ),
    );
    const arrivals = await app.arrivals(orm);
    assert.deepEqual(
      arrivals.toSorted(([a], [b]) => a - b),
      [0, 2, 4].flatMap((owner) => range(3).map((index) => [owner, index])),
    );
  });

  void it('commits the work of inbox.once one time, and gives later runs its result', async () => {
    const [ctx, label] = [await app.context(orm), randomUUID()];
    const book = (tx, run) =>
      app.inbox.once(tx, ctx, AWKWARD, async () => {
        await orm.insert(tx, label);
        return { ...PAYLOAD, run };
      });
    await rolledBack((tx) => book(tx, 0));
    const results = await Promise.all([1, 2].map((run) => orm.transaction((tx) => book(tx, run))));
    results.push(await orm.transaction((tx) => book(tx, 3)));
    const { run } = results[0];
    assert.notEqual(run, 0);
    assert.deepEqual(
      results,
      range(3).map(() => ({ ...PAYLOAD, run })),
    );
    assert.equal(await entries(label), 1);
  });
}
