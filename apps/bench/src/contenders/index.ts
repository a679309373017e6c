/** Loaded on demand, so that a contender's process holds no other's code. */
export const CONTENDERS = {
  streams: async () => (await import('./ours.js')).streams,
  broadcast: async () => (await import('./ours.js')).broadcast,
  observers: async () => (await import('./ours.js')).observers,
  requests: async () => (await import('./our-jobs.js')).requests,
  submits: async () => (await import('./our-jobs.js')).submits,
  children: async () => (await import('./our-jobs.js')).children,
  repeats: async () => (await import('./our-repeats.js')).repeats,
  emits: async () => (await import('./our-transport.js')).emits,
  sends: async () => (await import('./our-transport.js')).sends,
  bullmq: async () => (await import('./bullmq.js')).bullmq,
  bullmqRequests: async () => (await import('./bullmq-jobs.js')).bullmqRequests,
  bullmqFlows: async () => (await import('./bullmq-jobs.js')).bullmqFlows,
  beeQueue: async () => (await import('./bee-queue.js')).beeQueue,
  groupmq: async () => (await import('./groupmq.js')).groupmq,
  ioredis: async () => (await import('./ioredis.js')).ioredis,
  transport: async () => (await import('./transport.js')).transport,
  transportRequests: async () => (await import('./transport.js')).transportRequests,
  noRedis: async () => (await import('./no-redis.js')).noRedis,
};

export type ContenderName = keyof typeof CONTENDERS;

const OUR_CONTENDERS: ContenderName[] = [
  'streams',
  'broadcast',
  'observers',
  'requests',
  'submits',
  'children',
  'repeats',
  'emits',
  'sends',
];

export const isOurs = (name: ContenderName): boolean => OUR_CONTENDERS.includes(name);
