import type { Redis } from 'ioredis';

export async function infoField(redis: Redis, field: string): Promise<string> {
  const value = new RegExp(`^${field}:(.*)$`, 'm').exec(await redis.info())?.[1];
  if (value === undefined) throw new Error(`Redis's INFO has no ${field}.`);
  return value;
}

export async function cpuMicroseconds(redis: Redis): Promise<number> {
  const user = Number(await infoField(redis, 'used_cpu_user'));
  return (user + Number(await infoField(redis, 'used_cpu_sys'))) * 1e6;
}

/** The commands that Redis has run, those inside scripts included. */
export async function commandCount(redis: Redis): Promise<number> {
  return Number(await infoField(redis, 'total_commands_processed'));
}

export async function usedBytes(redis: Redis): Promise<number> {
  return Number(await infoField(redis, 'used_memory'));
}
