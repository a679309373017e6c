import { readFile } from 'node:fs/promises';
import type { Redis } from 'ioredis';

/** `latin1` is bytes that aren't UTF-8. `time` is an epoch time, in ms after the dump was made. */
type Argument = string | number | { latin1: string } | { time: number };

/** What a released version left in Redis, and what its app saw. */
export interface Fixture {
  prefix: string;
  /** What `add` or `schedule` resolved to, by the message's name. */
  ids: Record<string, string>;
  /** The messages that had run, by name. */
  runs: Record<string, { id: string; charge: unknown; shipKey: string }>;
  commands: [name: string, ...Argument[]][];
}

/** Loads a fixture with its due times as they would be `age` ms after it was made, on any date. */
export async function loadFixture(redis: Redis, version: string, age: number): Promise<Fixture> {
  const file = new URL(`${version}/fixture.json`, import.meta.url);
  const fixture = JSON.parse(await readFile(file, 'utf8')) as Fixture;
  const madeAt = Date.now() - age;
  for (const [name, ...args] of fixture.commands) {
    const values = args.map((argument) => {
      if (typeof argument !== 'object') return argument;
      return 'time' in argument ? madeAt + argument.time : Buffer.from(argument.latin1, 'latin1');
    });
    // A Cluster client finds a command's key by its name in lower case.
    await redis.call(name.toLowerCase(), values);
  }
  return fixture;
}
