import assert from 'node:assert/strict';
import { after, before, it } from 'node:test';
import {
  ClsPluginTransactional,
  getTransactionToken,
  TransactionHost,
} from '@nestjs-cls/transactional';
import { TransactionalAdapterPrisma } from '@nestjs-cls/transactional-adapter-prisma';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { ClsModule } from 'nestjs-cls';
import { bootApp, newNames, range, REFUSED, STREAM } from './support/app.js';

const CLIENT = Symbol('client');

export const CLS_ADAPTERS = {
  typeorm: () => new TransactionalAdapterTypeOrm({ dataSourceToken: CLIENT }),
  prisma: () =>
    new TransactionalAdapterPrisma({
      prismaInjectionToken: CLIENT,
      defaultTxOptions: { maxWait: 20_000, timeout: 20_000 },
    }),
};

function clsModule(name, client) {
  const database = {
    module: class Database {},
    providers: [{ provide: CLIENT, useValue: client }],
    exports: [CLIENT],
  };
  const plugin = new ClsPluginTransactional({
    imports: [database],
    adapter: CLS_ADAPTERS[name](),
    enableTransactionProxy: true,
  });
  return ClsModule.forRoot({ global: true, plugins: [plugin] });
}

export function clsCases(servers, name) {
  let app, orm, txHost;
  before(async () => {
    const { url } = servers.postgres;
    orm = await (await import(`./orms/${name}.js`)).connect(url);
    app = await bootApp(servers, url, {
      ...newNames(),
      imports: [clsModule(name, orm.topLevel[0])],
    });
    txHost = app.nest.get(TransactionHost);
  });
  after(() => Promise.all([app?.nest.close(), orm?.close()]));

  for (const [kind, handle] of Object.entries({
    'txHost.tx': () => txHost.tx,
    'the injected proxy': () => app.nest.get(getTransactionToken()),
  })) {
    const add = (payload) => app.outbox.add(handle(), STREAM, payload);

    void it(`refuses ${kind} outside a transaction`, async () => {
      await assert.rejects(add('outside'), REFUSED);
      await txHost.withTransaction(() =>
        txHost.withoutTransaction(() => assert.rejects(add('suspended'), REFUSED)),
      );
      assert.deepEqual(await app.arrivals(orm), []);
    });

    void it(`keeps concurrent transactions apart through ${kind}`, async () => {
      // One promise wakes them all, so that their calls come in the same turn.
      let release;
      let waiting = 0;
      const allOpen = new Promise((resolve) => (release = resolve));
      const outcomes = await Promise.allSettled(
        range(4).map((owner) =>
          txHost.withTransaction(async () => {
            if (++waiting === 4) release();
            await allOpen;
            await Promise.all(range(3).map((index) => add([owner, index])));
            if (owner % 2) throw new Error('Changed my mind');
          }),
        ),
      );
      const arrivals = await app.arrivals(orm);
      assert.deepEqual(
        outcomes.map(({ reason }) => reason?.message),
        [undefined, 'Changed my mind', undefined, 'Changed my mind'],
      );
      assert.deepEqual(
        arrivals.toSorted(([a], [b]) => a - b),
        [0, 2].flatMap((owner) => range(3).map((index) => [owner, index])),
      );
    });

    void it(`gives a later run the result of inbox.once through ${kind}`, async () => {
      const ctx = await app.context(orm);
      const book = (run) =>
        txHost.withTransaction(() => app.inbox.once(handle(), ctx, 'ledger', () => run));
      assert.deepEqual([await book(1), await book(2)], [1, 1]);
    });
  }
}
