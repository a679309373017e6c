import { PrismaPg } from '@prisma/adapter-pg';
import { PrismaClient } from '@prisma/client';

export function connect(url) {
  const prisma = new PrismaClient({ adapter: new PrismaPg({ connectionString: url }) });
  return {
    topLevel: [prisma],
    // The defaults are too short for a busy machine.
    transaction: (work) => prisma.$transaction(work, { maxWait: 20_000, timeout: 20_000 }),
    insert: (tx, label) => tx.entries.create({ data: { label } }),
    close: () => prisma.$disconnect(),
  };
}
