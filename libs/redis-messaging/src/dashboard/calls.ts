import type { RedisMessagingAdmin } from '../admin/redis-messaging-admin.js';
import { RedisMessagingError } from '../errors.js';
import { invalidOption } from '../options/checks.js';
import type { OutboxAdmin } from '../outbox-hooks.js';
import type { Actions, Cause, Entry, Letter, Page, Pending, Reads, Shown } from './protocol.js';
import { show, showIfAny, showName } from './shown.js';

export interface Call {
  readonly admin: RedisMessagingAdmin;
  readonly stream: string;
  /** The rest of the query string, unchecked. The admin refuses what it doesn't know. */
  readonly options: {
    readonly group: string;
    readonly to: string;
    readonly ids: readonly string[];
  };
  /** Aborts when the caller has gone. */
  readonly signal: AbortSignal;
}

type Calls<Answers> = { [Name in keyof Answers]: (call: Call) => Promise<Answers[Name]> };

/** Few, since each message of a page is held whole until it has been cut down to text. */
const MESSAGES = 25;
const NAMES = 50;

export const READS: Calls<Reads> = {
  async overview({ admin, options }): Promise<Reads['overview']> {
    return pageOf(await admin.overview({ ...options, limit: NAMES + 1 }), NAMES, 'name');
  },
  stream: ({ admin, stream }) => admin.describe(stream),
  async causes({ admin, stream, options }): Promise<Page<Cause>> {
    const causes = await admin.deadLetterCauses(stream, { ...options, limit: MESSAGES });
    const items = causes.map(({ example: { reason }, lastFailedAt, ...cause }) => ({
      ...cause,
      reason,
      lastFailedAt: lastFailedAt.getTime(),
    }));
    return { items, next: undefined };
  },
  async letters({ admin, stream, options }): Promise<Page<Letter>> {
    const letters = await admin.deadLetters(stream, { ...options, limit: MESSAGES + 1 });
    const shown = letters.map((letter) => ({
      ...withText(letter),
      key: showName(letter.key),
      headers: showIfAny(letter.headers),
      steps: showIfAny(letter.steps),
      failedAt: letter.failedAt.getTime(),
    }));
    return pageOf(shown, MESSAGES, 'id');
  },
  async pending({ admin, stream, options }): Promise<Page<Pending>> {
    const entries = await admin.pending(stream, { ...options, limit: MESSAGES + 1 });
    const shown = entries.map((entry) => ({
      ...withText(entry),
      retryAt: entry.retryAt?.getTime(),
    }));
    return pageOf(shown, MESSAGES, 'id');
  },
  async entries({ admin, stream, options }): Promise<Page<Entry>> {
    const entries = await admin.entries(stream, { ...options, limit: MESSAGES + 1 });
    const shown = entries.map((entry) => ({
      ...withText(entry),
      key: showName(entry.key),
      headers: showIfAny(entry.headers),
    }));
    return pageOf(shown, MESSAGES, 'id');
  },
  async waiting({ admin, stream }): Promise<Reads['waiting']> {
    const jobs = await admin.waitingJobs(stream, { limit: MESSAGES + 1 });
    return { items: jobs.slice(0, MESSAGES).map(show), hasMore: jobs.length > MESSAGES };
  },
  async channels({ admin, options }): Promise<Reads['channels']> {
    return pageOf(await admin.channels({ ...options, limit: NAMES + 1 }), NAMES, 'name');
  },
  outbox: (call) => outboxOf(call).stats(),
  async 'set-aside'(call): Promise<Reads['set-aside']> {
    const rows = await outboxOf(call).setAside({ ...call.options, limit: MESSAGES + 1 });
    const shown = rows.map((row) => ({
      ...withText(row),
      key: showName(row.key),
      addedAt: row.addedAt.getTime(),
    }));
    return { ...pageOf(shown, MESSAGES, 'id'), total: (await outboxOf(call).stats()).setAside };
  },
};

export const ACTIONS: Calls<Actions> = {
  redrive: ({ admin, stream, options, signal }) => admin.redrive(stream, { ...options, signal }),
  discard: ({ admin, stream, options, signal }) => admin.discard(stream, { ...options, signal }),
  pause: ({ admin, stream, options }) => admin.pause(stream, options),
  resume: ({ admin, stream, options }) => admin.resume(stream, options),
  seek: ({ admin, stream, options }) => admin.seek(stream, options),
  remove: ({ admin, stream, options }) => admin.removeGroup(stream, options),
  'outbox-resend': (call) => outboxOf(call).resend(call.options),
  'outbox-discard': (call) => outboxOf(call).discard(call.options),
};

function outboxOf({ admin, stream }: Call): OutboxAdmin {
  if (!admin.outbox) throw new RedisMessagingError('NOT_FOUND', 'This app has no outbox.');
  // If it were ignored, a call that names one stream would send the rows of all.
  if (stream) throw invalidOption('The calls of the outbox take no "stream".');
  return admin.outbox;
}

function withText<Item extends { payload: unknown }>(
  item: Item,
): Omit<Item, 'payload'> & { payload: Shown } {
  return { ...item, payload: show(item.payload) };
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
