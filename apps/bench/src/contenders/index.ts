/** Loaded on demand, so that a contender's process holds no other's code. */
export const CONTENDERS = {
  streams: async () => (await import('./ours.js')).streams,
  broadcast: async () => (await import('./ours.js')).broadcast,
  observers: async () => (await import('./ours.js')).observers,
  bullmq: async () => (await import('./bullmq.js')).bullmq,
  ioredis: async () => (await import('./ioredis.js')).ioredis,
  transport: async () => (await import('./transport.js')).transport,
  noRedis: async () => (await import('./no-redis.js')).noRedis,
};

export type ContenderName = keyof typeof CONTENDERS;

export const isOurs = (name: ContenderName): boolean =>
  name === 'streams' || name === 'broadcast' || name === 'observers';
