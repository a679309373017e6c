import type { Redis } from 'ioredis';

/** The keys of a single server that have no expiry, sorted. A group's salt lasts as long as the group, and is left out. */
export async function lastingKeys(redis: Redis): Promise<string[]> {
  const keys = await redis.keys('*');
  const lives = await Promise.all(keys.map((key) => redis.pttl(key)));
  return keys.filter((key, index) => lives[index] === -1 && !key.includes(':salts:')).toSorted();
}
