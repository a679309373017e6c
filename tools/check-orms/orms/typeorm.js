import { DataSource } from 'typeorm';

export async function connect(url) {
  const source = await new DataSource({ type: 'postgres', url }).initialize();
  return {
    topLevel: [source, source.manager],
    transaction: (work) => source.transaction(work),
    insert: (tx, label) => tx.query('INSERT INTO entries (label) VALUES ($1)', [label]),
    close: () => source.destroy(),
  };
}
