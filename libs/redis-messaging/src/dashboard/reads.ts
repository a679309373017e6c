import type { InStream } from '../admin/all-streams.js';
import { type Calls, outboxOf } from './call.js';
import type { Page, Reads } from './protocol.js';

/** Few, since each message of a page is held whole until it has been cut down to text. */
const MESSAGES = 25;
const NAMES = 50;
/** A search returns this often, so that the page can show its progress. */
const SLICE_MS = 250;

export const READS: Calls<Reads> = {
  async overview({ admin, present, options }): Promise<Reads['overview']> {
    const { offset, rest } = byOffset(options);
    const { streams, ...figures } = await admin.triage({ ...rest, offset, limit: NAMES });
    return {
      ...figures,
      items: streams.map((each) => present.details(each)),
      next: nextOffset(offset, NAMES, figures.matching),
    };
  },
  stream: async ({ admin, present, stream }) => present.details(await admin.describe(stream)),
  async causes({ admin, present, stream, options }): Promise<Reads['causes']> {
    const causes = await admin.deadLetterCauses(stream, { ...options, limit: MESSAGES });
    return { items: causes.map((each) => present.cause(each)) };
  },
  async letters({ admin, present, stream, options }): Promise<Reads['letters']> {
    const letters = await admin.deadLetters(stream, { ...options, limit: MESSAGES + 1 });
    return pageOf(
      letters.map((each) => present.letter(each)),
      MESSAGES,
      'id',
    );
  },
  async pending({ admin, present, stream, options }): Promise<Reads['pending']> {
    const entries = await admin.pending(stream, { ...options, limit: MESSAGES + 1 });
    return pageOf(
      entries.map((each) => present.pending(each)),
      MESSAGES,
      'id',
    );
  },
  signals: async ({ admin, stream, options }) => ({
    items: await admin.awaitedSignals(stream, options),
  }),
  async entries({ admin, present, stream, options }): Promise<Reads['entries']> {
    const entries = await admin.entries(stream, { ...options, limit: MESSAGES + 1 });
    return pageOf(
      entries.map((each) => present.entry(each)),
      MESSAGES,
      'id',
    );
  },
  async waiting({ admin, present, stream }): Promise<Reads['waiting']> {
    const jobs = await admin.waitingJobs(stream, { limit: MESSAGES + 1 });
    return {
      items: jobs.slice(0, MESSAGES).map((each) => present.payload(each)),
      hasMore: jobs.length > MESSAGES,
    };
  },
  async find({ admin, present, stream, options, searchesText, signal }): Promise<Reads['find']> {
    const slice = { limit: MESSAGES, within: SLICE_MS, inPayloads: searchesText, signal };
    const query = { ...options, ...slice };
    const { matches, ...progress } = await (stream
      ? admin.find(stream, query)
      : admin.findInAll(query));
    const items = matches.map((each) => present.of(streamOf(each, stream)).match(each));
    return { ...progress, items };
  },
  async message({ admin, present, stream, options, signal }): Promise<Reads['message']> {
    const message = await admin.message(stream, options.id, { signal });
    return message ? present.message(message) : null;
  },
  async upcoming({ admin, present, stream, options, signal }): Promise<Reads['upcoming']> {
    const { offset, rest } = byOffset(options);
    const query = { ...rest, offset, limit: MESSAGES, signal };
    const { messages, total } = await (stream
      ? admin.upcoming(stream, query)
      : admin.upcomingInAll(query));
    return {
      total,
      items: messages.map((each) => present.of(streamOf(each, stream)).upcoming(each)),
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
    return {
      ...pageOf(
        rows.map((each) => call.present.setAside(each)),
        MESSAGES,
        'id',
      ),
      total,
    };
  },
};

/** An item names its stream if the call named none. */
function streamOf(item: object, named: string): string {
  return named || (item as InStream<object>).stream;
}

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
