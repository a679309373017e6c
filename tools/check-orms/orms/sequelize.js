import { DataTypes, Sequelize } from 'sequelize';

export function connect(url) {
  const db = new Sequelize(url, { logging: false });
  const Entry = db.define('entries', { label: DataTypes.TEXT }, { timestamps: false });
  return {
    topLevel: [db],
    transaction: (work) => db.transaction(work),
    insert: (transaction, label) => Entry.create({ label }, { transaction }),
    close: () => db.close(),
  };
}
