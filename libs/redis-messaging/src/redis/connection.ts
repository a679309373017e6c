import type { Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import type { Redis } from 'ioredis';
import { detached } from '../async/context.js';
import { Deferred } from '../async/deferred.js';
import { pauseAfter, sleep, within } from '../async/timers.js';
import type { NodeOptions } from '../options/connection-settings.js';
import { CallError, isDemotion, isRefusal, refusesWrites } from './call-error.js';
import { safeMessageOf, silenceLimitOf } from './client-options.js';
import { AWAITING_CREDENTIALS, withCredentials } from './credentials.js';
import { Link } from './link.js';
import { withMigrationGuard } from './migration-guard.js';
import { type MessageListener, Pipeline } from './pipeline.js';
import { ReadMostlyScript } from './script.js';
import { Argument } from './resp.js';
import type { Script } from './script.js';

/** How long closing waits for an owner that is still looking for its server. */
const CLOSE_TIMEOUT_MS = 1000;
const NO_ANSWER = 'there was no answer';

export interface ConnectionOwner {
  /** Where to connect, asked before each try. */
  locate(isRetry: boolean): NodeOptions | Promise<NodeOptions>;
  up(): void;
  /** Set where the connection is for subscriptions. */
  readonly onMessage?: MessageListener | undefined;
  /** Called when the socket is lost, and after each failed try to open another. */
  down(cause: string): void;
  /** Called when a Cluster node says that a key is another's. */
  moved(): void;
}

/**
 * One socket to one server, opened again whenever it dies, loudly or in silence. A command is
 * sent at most once, and its `CallError` says whether it left this process.
 */
export class Connection {
  private link: Link | undefined;
  private lastCause: string = NO_ANSWER;
  private opened = new Deferred();
  private readonly closing = new AbortController();
  private readonly finished: Promise<void>;
  /** How often each script's source has been sent on this socket. */
  private readonly loads = new Map<Script, number>();
  private resendCount = 0;
  /** Set while the connection is up. */
  private pipeline: Pipeline | undefined;
  private wasDemoted = false;

  constructor(
    private readonly options: NodeOptions,
    private readonly owner: ConnectionOwner,
    private readonly isCluster: boolean = false,
  ) {
    this.finished = detached(() => this.stayOpen());
  }

  /** Why the connection is down, or was last. */
  get cause(): string {
    return this.link?.cause ?? this.lastCause;
  }

  get isReady(): boolean {
    return this.pipeline?.isWritable ?? false;
  }

  get isClosed(): boolean {
    return this.closing.signal.aborted;
  }

  /** How often a script that Redis refused was sent again, behind whatever had followed it. */
  get resends(): number {
    return this.resendCount;
  }

  /** The `BLOCK` time for reads here: short enough that an empty reply proves the socket alive. */
  get blockTime(): number {
    return Math.ceil(silenceLimitOf(this.options) / 2);
  }

  /** Resolves once the connection is up, or closed for good. */
  async ready(): Promise<void> {
    while (!this.isReady && !this.isClosed) await (this.pipeline ? sleep(5) : this.opened.promise);
  }

  /** Sends a command. Once its reply is past `maxBytes`, the long strings in it are `null`. */
  call<Reply>(command: string, args: Argument[], maxBytes: number = Infinity): Promise<Reply> {
    return this.send<Reply>(command, args, maxBytes).catch(this.rethrow);
  }

  /** Resolves once Redis has answered all that was sent before. */
  async ping(): Promise<void> {
    await this.call('ping', []).catch(unlessPingRefused);
  }

  run<Reply>(
    script: Script,
    keys: readonly string[],
    args: readonly Argument[],
    maxBytes: number = Infinity,
  ): Promise<Reply> {
    const reply = this.evaluate<Reply>(script, keys, args, maxBytes);
    if (!(script instanceof ReadMostlyScript)) return reply;
    return reply.catch((error: unknown) => {
      if (!refusesWrites(error)) throw error;
      this.resendCount++;
      return this.evaluate<Reply>(script.plain, keys, args, maxBytes);
    });
  }

  /** Drops the socket, so that the next one goes to wherever the owner then says. */
  reopen(cause: string): void {
    this.link?.client.stream?.destroy(new Error(cause));
  }

  /** Ends the socket for good, even in a blocked read. Resolves once it is gone. */
  async close(): Promise<void> {
    if (!this.isClosed) {
      this.closing.abort();
      this.opened.resolve();
      void this.link?.close();
    }
    await within(CLOSE_TIMEOUT_MS, this.finished);
  }

  /** A script's first use on a socket sends the source, so that calls keep their order. */
  private evaluate<Reply>(
    given: Script,
    givenKeys: readonly string[],
    args: readonly Argument[],
    maxBytes: number,
  ): Promise<Reply> {
    const [script, keys] = this.isCluster
      ? withMigrationGuard(given, givenKeys)
      : [given, givenKeys];
    const argsWith = (code: string): Argument[] => [code, keys.length, ...keys, ...args];
    const bySource = (): Promise<Reply> => {
      this.loads.set(script, (this.loads.get(script) ?? 0) + 1);
      return this.call('eval', argsWith(script.source), maxBytes);
    };
    const bySha = (resend: () => Promise<Reply>): Promise<Reply> =>
      this.send<Reply>('evalsha', argsWith(script.sha), maxBytes).catch((error: Error) => {
        if (!error.message.startsWith('NOSCRIPT')) this.rethrow(error);
        this.resendCount++;
        return resend();
      });
    const loads = this.loads.get(script);
    if (!loads) return bySource();
    // After a flush, a copy of the source for each call in flight would hold up lease renewals.
    return bySha(() => (this.loads.get(script) === loads ? bySource() : bySha(bySource)));
  }

  private send<Reply>(command: string, args: Argument[], maxBytes: number): Promise<Reply> {
    if (this.pipeline?.isWritable) return this.pipeline.send(command, args, maxBytes);
    const cause = this.isClosed ? 'the app has shut down' : this.cause;
    return Promise.reject(new CallError('not-sent', `There is no connection to Redis: ${cause}.`));
  }

  private readonly rethrow = (error: Error): never => {
    if (error instanceof CallError) throw error;
    if (error.name !== 'ReplyError') {
      throw new CallError('unanswered', `The connection to Redis was lost: ${this.cause}.`);
    }
    const refusal = new CallError(
      'refused',
      this.link?.messageOf(error) ?? safeMessageOf(error, this.options),
    );
    // A demoted primary keeps its clients, so look for the new one.
    if (isDemotion(refusal)) {
      this.wasDemoted = true;
      this.reopen('the server has become a replica');
    }
    if (isRefusal(refusal, 'MOVED')) this.owner.moved();
    throw refusal;
  };

  private async stayOpen(): Promise<void> {
    for (let failures = 1; !this.isClosed; failures++) {
      const startedAt = performance.now();
      const options = await this.owner.locate(failures > 1);
      const link = this.isClosed ? undefined : await this.newLink(options);
      if (link) await this.liveOnce(link);
      if (this.isClosed) return;
      this.owner.down(this.cause);
      if (performance.now() - startedAt > 2000) failures = 1;
      await sleep(pauseAfter(failures, 500), this.closing.signal);
    }
  }

  private async newLink(options: NodeOptions): Promise<Link | undefined> {
    const earlier = this.cause;
    this.link = undefined;
    this.lastCause = options.credentials && earlier === NO_ANSWER ? AWAITING_CREDENTIALS : earlier;
    try {
      const complete = await withCredentials(options, this.closing.signal);
      this.lastCause = earlier;
      if (!this.isClosed) this.link = new Link(complete);
    } catch (error) {
      this.lastCause = safeMessageOf(error, options);
    }
    return this.link;
  }

  private async liveOnce(link: Link): Promise<void> {
    const { client } = link;
    if (await link.open(this.closing.signal)) {
      client.stream.once('close', () => this.markDown());
      await this.greet(client).catch((error: unknown) => link.fail(error));
    }
    if (link.cause !== undefined || this.isClosed) return link.close();

    this.pipeline = new Pipeline(
      client.stream as Socket,
      silenceLimitOf(this.options),
      this.owner.onMessage,
    );
    this.loads.clear();
    this.opened.resolve();
    this.owner.up();
    await link.ended;
  }

  /** A server that wants a password, is loading or was demoted takes a socket, and little else. */
  private async greet(client: Redis): Promise<void> {
    await client.ping().catch(unlessPingRefused);
    if (this.wasDemoted && (await client.hello()).includes('replica')) {
      throw new Error('the server has become a replica');
    }
    this.wasDemoted = false;
  }

  private markDown(): void {
    if (this.pipeline) this.opened = new Deferred();
    this.pipeline = undefined;
  }
}

/** A user may lack `PING`, and a server with a failed disk refuses it, but both serve other commands. */
function unlessPingRefused(error: Error): void {
  if (!/^(NOPERM|MISCONF)\b/.test(error.message)) throw error;
}
