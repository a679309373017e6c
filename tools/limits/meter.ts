import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';

/** What a Redis has spent. */
export interface Spending {
  cpuMs: number;
  /** The commands that scripts call count too. */
  commands: number;
  scripts: number;
  bytesIn: number;
}

function sumOf(info: string, pattern: RegExp): number {
  return [...info.matchAll(pattern)].reduce((sum, [, value]) => sum + Number(value), 0);
}

export function cpuMsIn(info: string): number {
  return sumOf(info, /^used_cpu_(?:sys|user):([\d.]+)/gm) * 1000;
}

export async function spentOn(redis: Redis, work: () => Promise<unknown>): Promise<Spending> {
  await redis.config('RESETSTAT');
  const before = cpuMsIn(await redis.info('cpu'));
  await work();
  const info = await redis.info('everything');
  return {
    cpuMs: cpuMsIn(info) - before,
    commands: sumOf(info, /^total_commands_processed:(\d+)/gm),
    scripts: sumOf(info, /^cmdstat_eval(?:sha)?:calls=(\d+)/gm),
    bytesIn: sumOf(info, /^total_net_input_bytes:(\d+)/gm),
  };
}

/** The percentage of a core that Redis uses over the next `ms`. */
export async function coreShare(redis: Redis, ms: number): Promise<number> {
  return ((await spentOn(redis, () => sleep(ms))).cpuMs / ms) * 100;
}
