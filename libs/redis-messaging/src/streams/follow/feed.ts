import type { Observable, Subscriber } from 'rxjs';
import { endable } from '../../async/endable.js';
import type { Latch } from '../../async/latch.js';
import type { Source } from '../../contracts/source.js';
import type { CheckedFollowOptions } from '../../options/follow-options.js';
import type { Runtime } from '../../runtime.js';
import type { StreamEntry } from '../../wire/entry.js';
import type { RawEntry } from '../../wire/fields.js';
import { entryOf, ownCopyOf, UnreadableEntryError } from '../read-entry.js';
import { Follower } from './follower.js';
import type { Tails } from './tails.js';

/**
 * A stream's entries as they come. Each subscription or loop is a follower of its own. An observer
 * gets them at once, and `for await` at its own pace, while the backlog waits in Redis.
 */
export type Feed<Payload = unknown> = Observable<StreamEntry<Payload>> &
  AsyncIterable<StreamEntry<Payload>>;

/** The live entries that have been reported as unreadable, by the first of their followers. */
const reported = new WeakSet<RawEntry>();

export function feedOf(
  runtime: Runtime,
  tails: Tails,
  source: Source,
  options: CheckedFollowOptions,
): Feed {
  const iterate = (): Required<AsyncIterableIterator<StreamEntry>> =>
    endable((ended) => follow(runtime, tails, source, options, ended), options.signal);
  const observable = runtime.untilEnd<StreamEntry>((subscriber) => {
    const entries = iterate();
    subscriber.add(() => void entries.return());
    emitAll(entries, subscriber).catch((error: unknown) => subscriber.error(error));
  });
  return Object.assign(observable, { [Symbol.asyncIterator]: iterate });
}

async function emitAll<T>(values: AsyncIterable<T>, subscriber: Subscriber<T>): Promise<void> {
  for await (const value of values) subscriber.next(value);
  subscriber.complete();
}

async function* follow(
  runtime: Runtime,
  tails: Tails,
  source: Source,
  { after, key }: CheckedFollowOptions,
  ended: Latch,
): AsyncGenerator<StreamEntry, void> {
  const follower = new Follower(runtime, tails, source.keys, { key }, ended);
  const skip = (raw: RawEntry, error: unknown): undefined => {
    if (error instanceof UnreadableEntryError && error.lacksKey) throw error;
    if (!reported.has(raw)) runtime.reportError('following, which skips an entry', error);
    reported.add(raw);
  };

  for await (const page of follower.pages(after)) {
    for (const raw of page) {
      // A damaged entry is skipped, or the client would resume into it for ever. A missing key fails the feed.
      const entry = await entryOf(runtime, source, ownCopyOf(raw)).catch((error) =>
        skip(raw, error),
      );
      if (follower.isClosed) return;
      // In another program's entry, a field named `_key` can be part of the payload.
      if (entry && (key === undefined || entry.key === key)) yield entry;
    }
  }
}
