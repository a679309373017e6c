import type { Redis } from 'ioredis';
import type { Fleet } from '../fleet.js';
import { cipherOf } from '../keys.js';

/** A stream whose payloads have a `message` number. Ledgers name its groups by their index. */
export interface Layout {
  readonly stream: string;
  readonly groups: readonly string[];
  readonly deadLetters: string;
}

export interface Entry {
  readonly id: string;
  readonly message: number | undefined;
  readonly fields: Record<string, string>;
}

export interface Letter {
  readonly id: string;
  readonly time: number;
  readonly entryId: string;
  /** A trimmed entry's letter has no payload to name it. */
  readonly message: number | undefined;
  readonly group: number;
  readonly reason: string;
}

/** A message that is marked to run alone, and the consumer that holds it. */
export interface Mark {
  readonly group: number;
  readonly entryId: string;
  readonly consumer: string;
}

function byName(flat: readonly unknown[]): Record<string, string> {
  const record: Record<string, string> = {};
  for (let i = 0; i < flat.length; i += 2) record[String(flat[i])] = String(flat[i + 1]);
  return record;
}

export async function readEntries(client: Redis, stream: string): Promise<Entry[]> {
  const cipher = cipherOf(stream);
  return (await client.xrange(stream, '-', '+')).map(([id, flat]) => {
    const fields = byName(cipher.decryptEntry(flat));
    const { message } = JSON.parse(fields._payload ?? fields['_queue.job'] ?? '{}') as {
      message?: number;
    };
    return { id, message, fields };
  });
}

export async function readLetters(
  client: Redis,
  { deadLetters, groups }: Layout,
): Promise<Letter[]> {
  return (await readEntries(client, deadLetters)).map(({ id, message, fields }) => {
    return {
      id,
      time: parseInt(id),
      entryId: fields['_dlq.id']!,
      message,
      group: groups.findIndex((name) => name === fields['_dlq.group']),
      reason: fields['_dlq.reason']!,
    };
  });
}

export async function readMarks(
  client: Redis,
  { stream, groups, deadLetters }: Layout,
): Promise<Mark[]> {
  const marks: Mark[] = [];
  for (const [group, name] of groups.entries()) {
    const history = await client.hgetall(deadLetters.replace(/dlq$/, `history:${name}`));
    for (const [entryId, record] of Object.entries(history)) {
      if (!record.includes('"alone":true')) continue;
      const [row] = (await client.xpending(stream, name, entryId, entryId, 1)) as string[][];
      if (row) marks.push({ group, entryId, consumer: row[1]! });
    }
  }
  return marks;
}

/** Describes unread and pending entries, and consumers that no live process answers for. */
export async function readUnfinished(
  client: Redis,
  stream: string,
  fleet: Fleet,
): Promise<string[]> {
  const isLive = (consumer: string): boolean =>
    fleet.alive('worker').some((app) => app.owns(consumer));
  const found: string[] = [];
  const info = byName((await client.xinfo('STREAM', stream)) as unknown[]);
  for (const group of ((await client.xinfo('GROUPS', stream)) as unknown[][]).map(byName)) {
    const { name, pending } = group;
    if (group['last-delivered-id'] !== info['last-generated-id']) {
      found.push(`unread entries in ${name} of ${stream}`);
    }
    if (pending !== '0') found.push(`${pending} pending in ${name} of ${stream}`);
    for (const flat of (await client.xinfo('CONSUMERS', stream, name!)) as unknown[][]) {
      const consumer = byName(flat).name!;
      if (!isLive(consumer)) found.push(`the consumer ${consumer} in ${name} of ${stream}`);
    }
  }
  return found;
}
