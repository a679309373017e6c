import type { ServerResponse } from 'node:http';
import { clearInterval, setInterval } from 'node:timers';
import type { RedisMessagingAdmin } from '../admin/redis-messaging-admin.js';
import type { RedisPubSub } from '../pubsub/redis-pubsub.js';
import type { TailEvent } from './protocol.js';
import type { Redact } from './redaction.js';
import { begin } from './responses.js';
import { show, showName } from './shown.js';

/** While this many bytes wait for a slow reader, messages are dropped and counted. */
const MAX_UNSENT = 512 * 1024;
/** Often enough that a proxy doesn't take a quiet tail for a dead one. */
const HEARTBEAT = 15_000;

/** Sends the messages of a pattern as server-sent events, until the reader or the engine goes. */
export function tail(
  { admin, pubsub }: { admin: RedisMessagingAdmin; pubsub: RedisPubSub },
  redact: Redact,
  pattern: string,
  response: ServerResponse,
): void {
  let dropped = 0;
  let isSubscribed = false;
  const unreachable = new Set<string>();
  const hasRoom = (): boolean => response.writableLength < MAX_UNSENT;
  const send = (event: TailEvent): void =>
    void response.write(`data: ${JSON.stringify(event)}\n\n`);
  const sendStatus = (): void => {
    if (unreachable.size > 0) send({ status: 'interrupted' });
    else if (isSubscribed) send({ status: 'listening' });
  };
  const messages = pubsub.observePattern(pattern, {
    onSubscribed(): void {
      isSubscribed = true;
      sendStatus();
    },
  });

  begin(response, 200, 'text/event-stream').write('retry: 1000\n\n');
  const subscription = messages.subscribe({
    next({ channel, payload }): void {
      const about = { stream: channel, kind: 'broadcast' } as const;
      if (hasRoom()) send({ channel: showName(channel), payload: show(redact(payload, about)) });
      else dropped++;
    },
    error(error: unknown): void {
      isSubscribed = false;
      send({ notice: error instanceof Error ? error.message : String(error) });
      send({ status: 'refused' });
    },
  });
  const outages = admin.events$.subscribe((event) => {
    if (event.type !== 'connection') return;
    if (event.status === 'lost') unreachable.add(event.server);
    else unreachable.delete(event.server);
    sendStatus();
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
    outages.unsubscribe();
    gaps.unsubscribe();
  });
}
