import { clearTimeout } from 'node:timers';
import { Observable } from 'rxjs';
import { after } from '../async/timers.js';
import type { Source } from '../contracts/source.js';
import { isOwnError, RedisMessagingError } from '../errors.js';
import type { Jobs } from '../jobs/jobs.js';
import { resultOf } from '../jobs/results.js';
import { RESPONDERS } from './patterns.js';
import type { ReplyBatch } from './reply-writer.js';

const TO_RESPONDERS = { group: RESPONDERS };

/** Sends a request, and emits the packets of its reply. `timeout` starts again with each batch of them. */
export function readReply(
  requests: Jobs,
  source: Source,
  request: unknown,
  timeout: number,
): Observable<unknown> {
  const { name } = source.keys;
  return new Observable((subscriber) => {
    const timer = after(timeout, () => subscriber.error(silence(name, timeout)));
    subscriber.add(() => clearTimeout(timer));
    let received = 0;
    const emit = (read: () => unknown): void => {
      try {
        const [offset, packets] = JSON.parse(read() as string) as ReplyBatch;
        if (offset !== received) throw brokenReply(name);
        received += packets.length;
        for (const packet of packets) subscriber.next(packet);
      } catch (error) {
        subscriber.error(error);
      }
    };
    return requests.ask(source, request, TO_RESPONDERS, timeout, {
      part: (text) => {
        timer.refresh();
        emit(() => text);
      },
      next: (snapshot) => {
        clearTimeout(timer);
        emit(() => resultOf(source, snapshot));
        subscriber.complete();
      },
      error: (error) =>
        subscriber.error(isOwnError(error) && error.code === 'NOT_FOUND' ? noHandler(name) : error),
      complete: () => undefined,
    });
  });
}

function silence(stream: string, timeout: number): RedisMessagingError {
  return new RedisMessagingError(
    'TIMEOUT',
    `No answer came from "${stream}" for ${timeout} ms, the "requestTimeout". If its handler had started, it may still finish.`,
  );
}

function brokenReply(stream: string): RedisMessagingError {
  return new RedisMessagingError(
    'JOB_FAILED',
    `The answer from "${stream}" broke off: its handler started over in another process, or Redis lost some values in a failover.`,
  );
}

/** It begins with Nest's own words, which an app may look for. */
function noHandler(stream: string): RedisMessagingError {
  return new RedisMessagingError(
    'NOT_FOUND',
    `There is no matching message handler defined in the remote service. No server has had a @MessagePattern for "${stream}". Check the pattern and the "prefix", and start its server once.`,
  );
}
