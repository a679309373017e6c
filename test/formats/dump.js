import { isUtf8 } from 'node:buffer';

/**
 * Everything in a single server, as the plain commands that write it again. DUMP's bytes would be
 * unreadable, and tied to one server's version. load.ts says what an argument can be.
 */
export async function dump(redis) {
  const now = Date.now();
  const time = (epoch) => ({ time: Number(epoch) - now });
  const commands = [];
  for (const key of (await redis.keys('*')).toSorted()) {
    commands.push(...(await DUMPS[await redis.type(key)](redis, key, time)));
    const life = await redis.pttl(key);
    if (life > 0) commands.push(['PEXPIRE', key, life]);
  }
  return commands;
}

const DUMPS = {
  async string(redis, key) {
    return [['SET', key, argumentOf(await redis.getBuffer(key))]];
  },
  async list(redis, key) {
    return [['RPUSH', key, ...(await redis.lrangeBuffer(key, 0, -1)).map(argumentOf)]];
  },
  async hash(redis, key) {
    const fields = Object.entries(await redis.hgetallBuffer(key));
    return fields.map(([field, value]) => ['HSET', key, field, argumentOf(value)]);
  },
  // Every score is a due time.
  async zset(redis, key, time) {
    const rows = pairsOf(await redis.zrange(key, 0, -1, 'WITHSCORES'));
    return rows.map(([member, score]) => ['ZADD', key, time(score), member]);
  },
  async stream(redis, key, time) {
    const stream = byName(await redis.xinfo('STREAM', key, 'FULL', 'COUNT', 0));
    const entries = (await redis.xrangeBuffer(key, '-', '+')).map(([id, fields]) => {
      const values = pairsOf(fields.map(argumentOf)).flatMap(([name, value]) => [
        name,
        name === '_expires' ? time(value) : value,
      ]);
      return ['XADD', key, String(id), ...values];
    });
    const counters = [
      ['ENTRIESADDED', stream['entries-added']],
      ['MAXDELETEDID', stream['max-deleted-entry-id']],
    ].flat();
    return [
      ...entries,
      ...stream.groups.flatMap((group) => groupCommands(key, byName(group))),
      ['XSETID', key, stream['last-generated-id'], ...counters],
    ];
  },
};

function groupCommands(key, group) {
  const { name, consumers, pending } = group;
  const read = ['ENTRIESREAD', group['entries-read'] ?? -1];
  return [
    ['XGROUP', 'CREATE', key, name, group['last-delivered-id'], 'MKSTREAM', ...read],
    ...consumers.map((each) => ['XGROUP', 'CREATECONSUMER', key, name, renamed(byName(each).name)]),
    ...pending.map(([id, consumer, , deliveries]) => {
      const options = ['RETRYCOUNT', deliveries, 'FORCE', 'JUSTID'];
      return ['XCLAIM', key, name, renamed(consumer), 0, id, ...options];
    }),
  ];
}

/** A consumer's name starts with its machine's name and its process id. */
function renamed(consumer) {
  return consumer.replace(/^[^:]+:\d+:/, 'worker:1:');
}

function argumentOf(bytes) {
  return isUtf8(bytes) ? bytes.toString() : { latin1: bytes.toString('latin1') };
}

function pairsOf(flat) {
  return flat.flatMap((item, index) => (index % 2 ? [] : [[item, flat[index + 1]]]));
}

function byName(flat) {
  return Object.fromEntries(pairsOf(flat));
}
