import { AsyncLocalStorage } from 'node:async_hooks';
import { connect as connectPg } from './pg.js';

/** An app's own `{ query }`, one object for every transaction. */
export function connect(url) {
  const orm = connectPg(url);
  const [pool] = orm.topLevel;
  const current = new AsyncLocalStorage();
  const db = { query: (text, values) => (current.getStore() ?? pool).query(text, values) };
  return {
    ...orm,
    topLevel: [db],
    transaction: (work) => orm.transaction((client) => current.run(client, () => work(db))),
  };
}
