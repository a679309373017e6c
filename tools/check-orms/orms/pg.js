import pg from 'pg';

export function connect(url) {
  const pool = new pg.Pool({ connectionString: url });
  return {
    topLevel: [pool],
    async transaction(work) {
      const client = await pool.connect();
      try {
        await client.query('BEGIN');
        const result = await work(client);
        await client.query('COMMIT');
        return result;
      } catch (error) {
        await client.query('ROLLBACK');
        throw error;
      } finally {
        client.release();
      }
    },
    insert: (tx, label) => tx.query('INSERT INTO entries (label) VALUES ($1)', [label]),
    close: () => pool.end(),
  };
}
