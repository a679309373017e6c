import { performance } from 'node:perf_hooks';
import { Redis } from 'ioredis';
import { Deferred } from '../async/deferred.js';
import { within } from '../async/timers.js';
import type { NodeOptions } from '../options/connection-settings.js';
import { handshakeLimitOf, safeMessageOf, singleUse } from './client-options.js';

const STATUS_INTERVAL = 50;
/** How long a server gets to close its end, before the socket is destroyed. */
const CLOSE_TIMEOUT = 500;

/**
 * One ioredis client, for the life of one socket. ioredis sends its events through
 * `process.nextTick`, which a test may have faked, so nothing here depends on them.
 */
export class Link {
  readonly client: Redis;
  /** The first thing that went wrong, without any password. */
  cause: string | undefined;
  private readonly gone = new Deferred();

  constructor(private readonly options: NodeOptions) {
    this.client = new Redis(singleUse(options) as object);
    this.client.on('error', (error) => this.fail(error));
  }

  /** Resolves once the socket of a link that opened has closed. */
  get ended(): Promise<void> {
    return this.gone.promise;
  }

  /** Resolves to whether the handshake succeeded in time. Either way, call `close` in the end. */
  async open(signal?: AbortSignal): Promise<boolean> {
    const { client } = this;
    const limit = handshakeLimitOf(this.options);
    const deadline = performance.now() + limit;
    const connected = client.connect().catch(() => undefined);
    const isOver = (): boolean => client.status === 'ready' || client.status === 'end';
    while (!(await within(STATUS_INTERVAL, connected, signal)) && !isOver()) {
      if (signal?.aborted) return false;
      if (performance.now() < deadline) continue;
      this.fail(`the handshake did not finish in ${limit} ms`);
      return false;
    }
    if (client.status !== 'ready') this.fail('the server closed the connection');
    // ioredis carries on in database 0 after a refused SELECT, so any error here counts.
    if (this.cause !== undefined) return false;
    client.stream.once('close', () => {
      this.fail('the server closed the connection');
      this.gone.resolve();
    });
    return true;
  }

  fail(error: unknown): void {
    this.cause ??= this.messageOf(error);
  }

  messageOf(error: unknown): string {
    return safeMessageOf(error, this.options);
  }

  /** Ends the socket, even in a blocked read, and resolves once it is gone. */
  async close(): Promise<void> {
    const { client } = this;
    if (client.status === 'end') return;
    client.disconnect();
    const stream = client.stream as Redis['stream'] | undefined;
    if (!stream || stream.closed) return;
    const closed = new Promise((resolve) => stream.once('close', resolve));
    if (stream.connecting || !(await within(CLOSE_TIMEOUT, closed))) stream.destroy();
    await closed;
  }
}
