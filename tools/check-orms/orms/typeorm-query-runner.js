import { connect as connectManager } from './typeorm.js';

export async function connect(url) {
  const orm = await connectManager(url);
  return { ...orm, transaction: (work) => orm.transaction((tx) => work(tx.queryRunner)) };
}
