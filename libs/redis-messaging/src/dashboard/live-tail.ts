import type { ServerResponse } from 'node:http';
import { clearInterval, setInterval } from 'node:timers';
import type { RedisPubSub } from '../pubsub/redis-pubsub.js';
import { show } from './calls.js';
import type { TailEvent } from './protocol.js';
import { begin } from './responses.js';

/** While this many bytes wait for a slow reader, messages are dropped and counted. */
const MAX_UNSENT = 512 * 1024;
/** Often enough that a proxy doesn't take a quiet tail for a dead one. */
const HEARTBEAT = 15_000;

/** Sends the messages of a pattern as server-sent events, until the reader or the engine goes. */
export function tail(pubsub: RedisPubSub, pattern: string, response: ServerResponse): void {
  const messages = pubsub.observePattern(pattern);
  let dropped = 0;
  const hasRoom = (): boolean => response.writableLength < MAX_UNSENT;
  const send = (event: TailEvent): void =>
    void response.write(`data: ${JSON.stringify(event)}\n\n`);

  begin(response, 200, 'text/event-stream').write('retry: 1000\n\n');
  const subscription = messages.subscribe({
    next({ channel, payload }): void {
      if (hasRoom()) send({ channel: channel.slice(0, 1000), payload: show(payload) });
      else dropped++;
    },
    error: (error: unknown) => send({ notice: String(error) }),
  });
  const gaps = pubsub.gaps$.subscribe({
    next(): void {
      if (hasRoom()) send({ notice: 'Redis was out of reach, so messages may be missing here.' });
    },
    // The engine is shutting down. `end` would wait for a stalled reader.
    complete: () => void response.destroy(),
  });
  const heartbeat = setInterval(() => {
    if (hasRoom()) response.write(':\n\n');
  }, HEARTBEAT);

  response.on('drain', () => {
    if (dropped > 0) send({ notice: `${dropped} message(s) came too fast to show.` });
    dropped = 0;
  });
  response.once('close', () => {
    clearInterval(heartbeat);
    subscription.unsubscribe();
    gaps.unsubscribe();
  });
}
