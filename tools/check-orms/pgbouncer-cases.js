import assert from 'node:assert/strict';
import { it } from 'node:test';
import { connect } from './orms/pg.js';
import { bootApp, newNames, range, STREAM, until } from './support/app.js';

export function pgBouncerCases(servers) {
  void it('lets three processes migrate at once, and their relays send each row one time', async (t) => {
    const [{ url }, names] = [servers.bouncer, newNames()];
    const orm = connect(url);
    const apps = await Promise.all(range(3).map(() => bootApp(servers, url, names)));
    t.after(() => Promise.all([orm.close(), ...apps.map(({ nest }) => nest.close())]));

    await Promise.all(
      range(60).map((index) =>
        orm.transaction((tx) => apps[index % 3].outbox.add(tx, STREAM, index)),
      ),
    );
    const payloads = () => apps.flatMap(({ calls }) => calls.map(({ payload }) => payload));
    await until(async () => (await apps[0].count('outbox')) === 0 && payloads().length >= 60);
    assert.deepEqual(
      payloads().sort((a, b) => a - b),
      range(60),
    );
    assert.equal(await servers.count("pg_locks WHERE locktype = 'advisory'"), 0);
  });
}
