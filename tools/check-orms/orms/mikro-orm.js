import { EntitySchema, MikroORM } from '@mikro-orm/postgresql';

const Entry = new EntitySchema({
  name: 'Entry',
  tableName: 'entries',
  properties: { id: { type: 'number', primary: true }, label: { type: 'string' } },
});

export async function connect(url) {
  const orm = await MikroORM.init({ clientUrl: url, entities: [Entry] });
  return {
    topLevel: [orm.em.fork(), orm.em],
    transaction: (work) => orm.em.fork().transactional(work),
    insert: (tx, label) => tx.persist(tx.create(Entry, { label })),
    close: () => orm.close(),
  };
}
