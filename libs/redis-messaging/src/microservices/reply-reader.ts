import { clearTimeout } from 'node:timers';
import type { Deserializer, WritePacket } from '@nestjs/microservices';
import { andThen, type Eventually, isPending } from '../async/eventually.js';
import { after } from '../async/timers.js';
import type { Source } from '../contracts/source.js';
import { isOwnError, RedisMessagingError } from '../errors.js';
import type { JobObserver } from '../jobs/job-observer.js';
import type { Jobs } from '../jobs/jobs.js';
import { resultOf } from '../jobs/results.js';
import type { JobSnapshot } from '../wire/job.js';
import { RESPONDERS } from './patterns.js';
import type { ReplyBatch } from './reply-writer.js';

const TO_RESPONDERS = { group: RESPONDERS };
const END: WritePacket = { isDisposed: true };

/** Sends one request, and passes on the packets of its reply, in order. */
export class ReplyReader implements JobObserver {
  private source!: Source;
  private timer: NodeJS.Timeout | undefined;
  private stopListening: (() => void) | undefined;
  private isStopped = false;
  private received = 0;
  /** Pending only behind an asynchronous deserializer. */
  private delivered: Eventually<void> = undefined;

  constructor(
    private readonly deserializer: Deserializer<unknown, WritePacket>,
    private readonly deliver: (packet: WritePacket) => void,
  ) {}

  /** `timeout` starts again with each part. */
  start(requests: Jobs, source: Source, request: unknown, timeout: number): void {
    if (this.isStopped) return;
    this.source = source;
    this.stopListening = requests.ask(source, request, TO_RESPONDERS, timeout, this);
    this.timer = after(timeout, () => this.error(silence(source.keys.name, timeout)));
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
    this.stopListening?.();
  }

  part(batch: string): void {
    this.timer!.refresh();
    this.read(() => batch);
  }

  next(reply: JobSnapshot): void {
    this.read(() => resultOf(this.source, reply) as string);
    this.complete();
  }

  error(error: unknown): void {
    const hasNoGroup = isOwnError(error) && error.code === 'NOT_FOUND';
    this.enqueue(() => ({ err: hasNoGroup ? noHandler(this.source.keys.name) : error }));
  }

  /** The last packet says so too, unless a serializer has dropped that. */
  complete(): void {
    this.enqueue(() => END);
  }

  private read(batchOf: () => string): void {
    try {
      const [offset, packets] = JSON.parse(batchOf()) as ReplyBatch;
      if (offset !== this.received) throw brokenReply(this.source.keys.name);
      this.received += packets.length;
      for (const packet of packets) this.enqueue(() => this.deserializer.deserialize(packet));
    } catch (error) {
      this.error(error);
    }
  }

  private enqueue(packetOf: () => Eventually<WritePacket>): void {
    if (this.isStopped) return;
    const delivered = andThen(this.delivered, () => andThen(packetOf(), this.deliver));
    if (isPending(delivered))
      this.delivered = delivered.catch((err: unknown) => this.deliver({ err }));
  }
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
