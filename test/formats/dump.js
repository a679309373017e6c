import { isUtf8 } from 'node:buffer';

/**
 * An epoch time in milliseconds or microseconds, or MessagePack's form of the first. An entry's id
 * starts with a time too, but must stay as it is.
 */
// oxlint-disable-next-line no-control-regex
const TIME = /((?<![\w.])[12]\d{12}(?:\d{3})?(?!\w|-\d)|(?<=\xcf)\0\0[\x01\x02][^]{5})/;
/** A consumer's name starts with its machine's name and its process id. */
const PROCESS = /[\w.-]+:\d+:(?=[\w-]+:lease=)/g;

/**
 * Everything in a single server, as the plain commands that write it again. DUMP's bytes would be
 * unreadable, and tied to one server's version. load.ts says what an argument can be.
 */
export async function dump(redis, now) {
  const commands = [];
  for (const key of (await redis.keys('*')).toSorted()) {
    commands.push(...(await DUMPS[await redis.type(key)](redis, key)));
    const life = await redis.pttl(key);
    if (life > 0) commands.push(['PEXPIRE', key, life]);
  }
  return commands.map((command) => command.map((value) => argumentOf(value, now)));
}

const DUMPS = {
  async string(redis, key) {
    return [['SET', key, await redis.getBuffer(key)]];
  },
  async list(redis, key) {
    return [['RPUSH', key, ...(await redis.lrangeBuffer(key, 0, -1))]];
  },
  async hash(redis, key) {
    const fields = Object.entries(await redis.hgetallBuffer(key));
    return fields.map(([field, value]) => ['HSET', key, field, value]);
  },
  async zset(redis, key) {
    const rows = pairsOf(await redis.zrange(key, 0, -1, 'WITHSCORES'));
    return rows.map(([member, score]) => ['ZADD', key, score, member]);
  },
  async stream(redis, key) {
    const stream = byName(await redis.xinfo('STREAM', key, 'FULL', 'COUNT', 0));
    const entries = await redis.xrangeBuffer(key, '-', '+');
    const counters = [
      ['ENTRIESADDED', stream['entries-added']],
      ['MAXDELETEDID', stream['max-deleted-entry-id']],
    ].flat();
    return [
      ...entries.map(([id, fields]) => ['XADD', key, id, ...fields]),
      // Only an entry or a group makes a stream.
      ...(entries.length + stream.groups.length ? [] : [['XADD', key, 'MAXLEN', 0, '0-1', '', '']]),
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
    ...consumers.map((each) => ['XGROUP', 'CREATECONSUMER', key, name, byName(each).name]),
    ...pending.map(([id, consumer, , deliveries]) => {
      const options = ['RETRYCOUNT', deliveries, 'FORCE', 'JUSTID'];
      return ['XCLAIM', key, name, consumer, 0, id, ...options];
    }),
  ];
}

/** A value with nothing of this machine in it, and with its times counted from `now`. */
export function argumentOf(value, now) {
  if (typeof value === 'number') return value;
  const encoding = Buffer.isBuffer(value) && !isUtf8(value) ? 'latin1' : 'utf8';
  const parts = value
    .toString(encoding)
    .replace(PROCESS, 'worker:1:')
    .split(TIME)
    .map((part, index) => (index % 2 ? timeOf(part, now) : part))
    .filter((part) => part !== '')
    .map((part) => (encoding === 'latin1' && typeof part === 'string' ? { latin1: part } : part));
  return parts.length > 1 ? parts : (parts[0] ?? '');
}

function timeOf(text, now) {
  if (text.length === 13) return { time: Number(text) - now };
  if (text.length === 16) return { micros: Number(text) - now * 1000 };
  return { packedTime: Number(Buffer.from(text, 'latin1').readBigUInt64BE()) - now };
}

function pairsOf(flat) {
  return flat.flatMap((item, index) => (index % 2 ? [] : [[item, flat[index + 1]]]));
}

function byName(flat) {
  return Object.fromEntries(pairsOf(flat));
}
