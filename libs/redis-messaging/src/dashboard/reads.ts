import { type Calls, outboxOf } from './call.js';
import * as present from './present.js';
import type { Page, Reads } from './protocol.js';
import { show } from './shown.js';

/** Few, since each message of a page is held whole until it has been cut down to text. */
const MESSAGES = 25;
const NAMES = 50;
/** A search returns this often, so that the page can show its progress. */
const SLICE_MS = 250;

export const READS: Calls<Reads> = {
  async overview({ admin, options }): Promise<Reads['overview']> {
    const { offset, rest } = byOffset(options);
    const { streams, ...figures } = await admin.triage({ ...rest, offset, limit: NAMES });
    return { ...figures, items: streams, next: nextOffset(offset, NAMES, figures.matching) };
  },
  stream: ({ admin, stream }) => admin.describe(stream),
  async causes({ admin, stream, options }): Promise<Reads['causes']> {
    const causes = await admin.deadLetterCauses(stream, { ...options, limit: MESSAGES });
    return { items: causes.map(present.cause) };
  },
  async letters({ admin, stream, options }): Promise<Reads['letters']> {
    const letters = await admin.deadLetters(stream, { ...options, limit: MESSAGES + 1 });
    return pageOf(letters.map(present.letter), MESSAGES, 'id');
  },
  async pending({ admin, stream, options }): Promise<Reads['pending']> {
    const entries = await admin.pending(stream, { ...options, limit: MESSAGES + 1 });
    return pageOf(entries.map(present.pending), MESSAGES, 'id');
  },
  async entries({ admin, stream, options }): Promise<Reads['entries']> {
    const entries = await admin.entries(stream, { ...options, limit: MESSAGES + 1 });
    return pageOf(entries.map(present.entry), MESSAGES, 'id');
  },
  async waiting({ admin, stream }): Promise<Reads['waiting']> {
    const jobs = await admin.waitingJobs(stream, { limit: MESSAGES + 1 });
    return { items: jobs.slice(0, MESSAGES).map(show), hasMore: jobs.length > MESSAGES };
  },
  async find({ admin, stream, options, signal }): Promise<Reads['find']> {
    const slice = { limit: MESSAGES, within: SLICE_MS, signal };
    const { matches, ...progress } = await admin.find(stream, { ...options, ...slice });
    return { ...progress, items: matches.map(present.match) };
  },
  async message({ admin, stream, options, signal }): Promise<Reads['message']> {
    const message = await admin.message(stream, options.id, { signal });
    return message ? present.message(message) : null;
  },
  async upcoming({ admin, stream, options, signal }): Promise<Reads['upcoming']> {
    const { offset, rest } = byOffset(options);
    const query = { ...rest, offset, limit: MESSAGES, signal };
    const { messages, total } = await admin.upcoming(stream, query);
    return {
      total,
      items: messages.map(present.upcoming),
      next: nextOffset(offset, MESSAGES, total),
    };
  },
  async keys({ admin, stream, options, signal }): Promise<Reads['keys']> {
    const query = { ...options, limit: MESSAGES, signal };
    const { keys, isComplete } = await admin.keyBacklogs(stream, query);
    return { items: keys, isComplete };
  },
  async channels({ admin, options }): Promise<Reads['channels']> {
    return pageOf(await admin.channels({ ...options, limit: NAMES + 1 }), NAMES, 'name');
  },
  outbox: (call) => outboxOf(call).stats(),
  async 'set-aside'(call): Promise<Reads['set-aside']> {
    const rows = await outboxOf(call).setAside({ ...call.options, limit: MESSAGES + 1 });
    const { setAside: total } = await outboxOf(call).stats();
    return { ...pageOf(rows.map(present.setAside), MESSAGES, 'id'), total };
  },
};

/** `found` holds one item more than the page where another page follows. */
function pageOf<Key extends string, Item extends Record<Key, string>>(
  found: Item[],
  size: number,
  key: Key,
): Page<Item> {
  const items = found.slice(0, size);
  return { items, next: found.length > size ? items.at(-1)?.[key] : undefined };
}

/** Every list is paged by `after`. In one whose order changes, that is how many came before. */
function byOffset(options: object): { offset: string; rest: object } {
  const { after = '0', ...rest } = options as { after?: string };
  return { offset: after, rest };
}

function nextOffset(offset: string, size: number, total: number): string | undefined {
  const next = Number(offset) + size;
  return next < total ? String(next) : undefined;
}
