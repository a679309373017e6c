import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import {
  createMessaging,
  type MessagingClient,
} from '../../libs/redis-messaging/src/client/index.js';
import type { RedisMessagingOptions } from '../../libs/redis-messaging/src/index.js';
import { StreamKeys } from '../../libs/redis-messaging/src/wire/keys.js';
import { type RedisServer, startRedis } from '../redis/index.js';
import { GROUP, type WorkerKind, type Job, type Progress, STREAM } from './protocol.js';

export const HEAP_MIB = 256;
export const KEYS = new StreamKeys(STREAM, '');

const WAIT_TIMEOUT_MS = 180_000;
const SETTINGS = {
  'slowlog-log-slower-than': '500',
  'slowlog-max-len': '1000',
  'busy-reply-threshold': String(WAIT_TIMEOUT_MS),
  // Its histograms would count as the messages' memory.
  'latency-tracking': 'no',
};
const FILL = `for _ = 1, ARGV[1] do redis.call('XADD', KEYS[1], '*', '_payload', ARGV[2]) end`;

/** A private Redis, its clients in this process, and one worker process with a capped heap. */
export class Rig {
  progress: Progress = { succeeded: 0, longestWait: 0, peakHeap: 0, peakRss: 0 };
  private readonly clients: MessagingClient[] = [];
  private worker?: ChildProcess;
  private death?: Promise<string>;

  private constructor(
    private readonly server: RedisServer,
    readonly redis: Redis,
  ) {}

  static async use<T>(work: (rig: Rig) => Promise<T>): Promise<T> {
    const args = Object.entries(SETTINGS).flatMap(([name, value]) => [`--${name}`, value]);
    const server = await startRedis({ args });
    const rig = new Rig(server, new Redis(server.url));
    try {
      return await work(rig);
    } finally {
      await rig.stopWorker();
      await Promise.all(rig.clients.map(({ close }) => close()));
      rig.redis.disconnect();
      await server.stop();
    }
  }

  async connect(): Promise<MessagingClient> {
    const client = await createMessaging({ connection: this.server.url, logger: false });
    this.clients.push(client);
    return client;
  }

  /** Adds copies of a job in one step. That is a long script, so it is wiped from the slow log. */
  async fill(count: number, job: Job): Promise<void> {
    const fill = this.redis.pipeline().eval(FILL, 1, STREAM, count, JSON.stringify(job));
    const [error] = (await fill.slowlog('RESET').exec())![0]!;
    if (error) throw error;
  }

  startWorker(
    options: Partial<RedisMessagingOptions> = {},
    kind: WorkerKind = 'single',
    jobId: string = '',
  ): void {
    const config = JSON.stringify({ connection: this.server.url, ...options });
    this.worker = fork(new URL('worker-main.js', import.meta.url), [config, kind, jobId], {
      execArgv: [`--max-old-space-size=${HEAP_MIB}`],
    });
    this.death = once(this.worker, 'exit').then(([code, signal]) => String(signal ?? code));
  }

  /** Has the worker mend its handler, and redrive every dead letter. */
  redrive(): void {
    this.worker!.send('redrive');
  }

  signalWorker(signal: NodeJS.Signals): void {
    this.worker!.kill(signal);
  }

  async stopWorker(): Promise<void> {
    this.worker?.kill('SIGKILL');
    await this.death;
  }

  /** Keeps `progress` fresh until the condition holds. Throws if the worker dies or stalls. */
  async until(what: string, condition: () => boolean | Promise<boolean>): Promise<void> {
    const deadline = Date.now() + WAIT_TIMEOUT_MS;
    const listen = (progress: Progress): void => void (this.progress = progress);
    this.worker!.on('message', listen);
    try {
      while (!(await condition())) {
        if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}.`);
        this.worker!.send('progress', () => {});
        const cause = await Promise.race([sleep(50), this.death]);
        if (cause) throw new Error(`The worker died (${cause}) before ${what}.`);
      }
    } finally {
      this.worker!.off('message', listen);
    }
  }

  async pending(): Promise<number> {
    return (await this.redis.xpending(STREAM, GROUP))[0] as number;
  }

  /** From the allocator, since `MEMORY USAGE` only estimates a stream. */
  async usedMemory(): Promise<number> {
    await this.redis.slowlog('RESET');
    return Number(/^used_memory:(\d+)/m.exec(await this.redis.info('memory'))![1]);
  }
}
