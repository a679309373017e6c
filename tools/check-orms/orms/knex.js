import knex from 'knex';

export function connect(url) {
  const db = knex({ client: 'pg', connection: url });
  return {
    topLevel: [db],
    transaction: (work) => db.transaction(work),
    insert: (tx, label) => tx('entries').insert({ label }),
    close: () => db.destroy(),
  };
}
