import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import {
  type BatchMember,
  defineSignal,
  type MessageContext,
  RedisMessagingModule,
  type RedisMessagingOptions,
  RetryLaterError,
  StreamBatchHandler,
  StreamHandler,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import type { RedisServer } from '../../tools/redis/index.js';
import { App, compile } from '../support/app.js';
import { recorder } from '../support/handlers.js';
import { FaultProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import type { Draft, Instruction, Message, Options, Setting } from './model.js';

export const STREAM = 'orders';
export const GROUP = 'billing';

const Packed = defineSignal(STREAM, 'packed');
const SHORT_LEASE_MS = 2_000;
const LONG_LEASE_MS = 600_000;
/** A consumer that stands for a process which has frozen. Its name carries its lease. */
const FROZEN = `frozen:lease=${LONG_LEASE_MS}`;
/** A closing app waits this long for its last writes. */
const LAST_WRITES_MS = 1_000;

interface Payload {
  readonly index: number;
  readonly program: Draft['program'];
}

/** One call of the handler for one message. It does nothing until it is told to. */
export class Run {
  /** Set while it waits for an instruction. */
  instruct: ((instruction: Instruction) => void) | undefined;
  hasEnded = false;

  constructor(
    readonly index: number,
    readonly ctx: MessageContext,
    /** The indexes of the messages in its batch. */
    readonly batch: readonly number[],
  ) {}

  /** A cancelled run stays, so that the test decides how it ends. */
  next(): Promise<Instruction> {
    const { signal } = this.ctx;
    return new Promise<Instruction>((resolve, reject) => {
      const stop = (): void => {
        if (signal.reason.code !== 'CANCELLED') reject(signal.reason);
      };
      if (signal.aborted) stop();
      else signal.addEventListener('abort', stop);
      this.instruct = resolve;
    }).finally(() => (this.instruct = undefined));
  }
}

/** One group on a real Redis: an app that sends and repairs, and a worker behind a faulty network. */
export class System {
  readonly ids: string[] = [];
  /** The latest run of each message. */
  readonly runs = new Map<number, Run>();
  /** The runs that the model has yet to hear of. */
  readonly newRuns: Run[] = [];
  /** For each message, each call of a step or an undo so far. */
  readonly effects: { action: 'do' | 'undo'; call: number; key: string }[][] = [];
  private worker: App | undefined;
  private onChange = (): void => undefined;

  private constructor(
    readonly client: App,
    private readonly setting: Setting,
    private readonly redis: Redis,
    private readonly prefix: string,
    private readonly proxy: FaultProxy,
  ) {}

  static async start(
    setting: Setting,
    server: RedisServer,
    redis: Redis,
    prefix: string,
  ): Promise<System> {
    const client = await boot({ connection: server.url, prefix, sendTimeout: '1m' });
    return new System(client, setting, redis, prefix, await FaultProxy.start(server.port));
  }

  async boot(options: Options): Promise<void> {
    const { isBatch, hasShortLease } = this.setting;
    const handler = isBatch
      ? recorder(
          StreamBatchHandler(STREAM, { ...options, group: GROUP, size: 3, wait: 5 } as never),
          (members) => this.handleBatch(members),
        )
      : recorder<MessageContext>(
          StreamHandler(STREAM, { ...options, group: GROUP }) as MethodDecorator,
          (payload, ctx) => this.handle(payload, ctx, [payload.index]),
        );
    const lease = hasShortLease ? SHORT_LEASE_MS : LONG_LEASE_MS;
    const { prefix, proxy } = this;
    const module = {
      connection: proxy.url,
      prefix,
      lease,
      sendTimeout: '1m',
      shutdownTimeout: 0,
    } as const;
    this.worker = await boot(module, handler);
  }

  /** Resolves to `false` if the machine was too busy for the worker to give its messages back. */
  async stop(): Promise<boolean> {
    const began = performance.now();
    await this.worker?.close();
    this.worker = undefined;
    const wasInTime = performance.now() - began < LAST_WRITES_MS;
    // As if the next boot came ten seconds later.
    for (const [key, life] of await this.keys())
      if (life >= 0 && life <= 10_000) await this.redis.del(key);
    return wasInTime;
  }

  async close(): Promise<void> {
    await this.worker?.close();
    await this.client.close();
    await this.proxy.stop();
    for (const [key] of await this.keys()) await this.redis.del(key);
  }

  async add(draft: Draft, losesReply: boolean): Promise<void> {
    const { key, tenant, priority, isJob, hasOwnId, program } = draft;
    const { streams } = losesReply ? this.worker! : this.client;
    const cut = losesReply && this.proxy.cutBeforeReply(/"program"/);
    const payload: Payload = { index: this.ids.length, program };
    this.effects.push([]);
    const options = { key, tenant, priority };
    const own = hasOwnId && { id: ownIdOf(payload.index) };
    if (isJob) await streams.submit(STREAM, payload, { ...options, ...own, group: GROUP });
    else await streams.add(STREAM, payload, options);
    this.ids.push(await this.client.streams.lastId(STREAM));
    await cut;
  }

  /** The id that users know a message by. */
  nameOf({ index, draft }: Message): string {
    return draft.isJob && draft.hasOwnId ? ownIdOf(index) : this.ids[index]!;
  }

  async allowTrial(): Promise<void> {
    await this.redis.hset(`{${this.prefix}${STREAM}}:tripped:${GROUP}`, 'trialAt', 0);
  }

  /** The state of the breaker, as Redis has it. */
  async breaker(): Promise<'closed' | 'open' | 'trial due'> {
    const trialAt = await this.redis.hget(`{${this.prefix}${STREAM}}:tripped:${GROUP}`, 'trialAt');
    return trialAt === null ? 'closed' : Number(trialAt) > Date.now() ? 'open' : 'trial due';
  }

  signal(index: number, call: number): Promise<boolean> {
    return this.client.streams.signal(Packed.for(`${index}:${call}`), null);
  }

  /** The worker's next script or acknowledgement takes effect, and its connection is then reset. */
  loseNextReply(): Promise<void> {
    return this.proxy.cutBeforeReply(/evalsha|xack/i);
  }

  /** The running messages lose their leases. With `failsLate`, their runs fail before they know. */
  async lapse(running: readonly number[], failsLate: boolean): Promise<void> {
    const runs = running.map((index) => this.runs.get(index)!);
    const held = await this.held();
    const claim = (idle: number): Promise<unknown> =>
      Promise.all(
        held.map(([key, id]) =>
          this.redis.xclaim(key, GROUP, FROZEN, 0, id, 'IDLE', idle, 'JUSTID'),
        ),
      );
    await claim(0);
    if (failsLate) for (const run of runs) run.instruct?.({ calls: 0, ending: 'throw' });
    await until(() => runs.every(({ hasEnded }) => hasEnded));
    await claim(2 * LONG_LEASE_MS);
  }

  /** The names of the keys that have no expiry, without the prefix. */
  async lastingKeys(): Promise<string[]> {
    const lasting = (await this.keys()).filter(([, life]) => life === -1);
    return lasting.map(([key]) => key.replace(this.prefix, '')).sort();
  }

  /** Resolves once the handler has done something, or after `ms`. */
  async changed(ms: number): Promise<void> {
    const change = new AbortController();
    this.onChange = (): void => change.abort();
    await sleep(ms, undefined, { signal: change.signal }).catch(() => undefined);
  }

  private async keys(): Promise<[key: string, life: number][]> {
    const keys = await this.redis.keys(`*${this.prefix}*`);
    return Promise.all(keys.map(async (key) => [key, await this.redis.pttl(key)]));
  }

  /** The entries that the worker holds, as another program sees them. */
  private async held(): Promise<[key: string, id: string][]> {
    const source = this.prefix + STREAM;
    const held: [string, string][] = [];
    for (const key of [source, `{${source}}:redriven:${GROUP}`]) {
      if (!(await this.redis.exists(key))) continue;
      const rows = (await this.redis.xpending(key, GROUP, '-', '+', 1000)) as [string, string][];
      for (const [id, consumer] of rows) if (!consumer.startsWith('_')) held.push([key, id]);
    }
    return held;
  }

  private async handleBatch(members: BatchMember<Payload>[]): Promise<void> {
    const batch = members.map(({ payload }) => payload.index);
    await Promise.all(
      members.map(({ payload, ctx, fail }) => this.handle(payload, ctx, batch).catch(fail)),
    );
  }

  private async handle(payload: Payload, ctx: MessageContext, batch: number[]): Promise<void> {
    const run = new Run(payload.index, ctx, batch);
    this.runs.set(run.index, run);
    this.newRuns.push(run);
    try {
      for (let made = 0; ;) {
        this.onChange();
        const { calls, ending } = await run.next();
        for (; made < calls; made++) {
          const throws = ending === 'throw in step' && made === calls - 1;
          await this.call(payload, ctx, made, throws, ending === 'throw');
        }
        if (ending === 'return') return;
        if (ending === 'cancel') return await ctx.cancel('Called off.');
        if (ending === 'give up') throw new UnrecoverableError('Never packed.');
        if (ending === 'postpone') throw new RetryLaterError('1h');
        if (ending !== 'stay') throw new Error('Declined.');
      }
    } finally {
      run.hasEnded = true;
    }
  }

  private call(
    { index, program }: Payload,
    ctx: MessageContext,
    call: number,
    throws: boolean,
    undoThrows: boolean,
  ): Promise<unknown> {
    const name = `call ${call}`;
    if (program[call] === 'wait')
      return ctx.waitFor(name, Packed.for(`${index}:${call}`), { timeout: '1h' });
    const act = (action: 'do' | 'undo', key: string, fails: boolean): void => {
      this.effects[index]!.push({ action, call, key });
      if (fails) throw new Error('The provider is down.');
    };
    const undo = (_result: unknown, key: string): void => act('undo', key, undoThrows);
    return ctx.step(
      name,
      (key) => act('do', key, throws),
      program[call] === 'undoable' ? { undo } : {},
    );
  }
}

function ownIdOf(index: number): string {
  return `{order} ${index}`;
}

async function boot(
  options: RedisMessagingOptions,
  ...providers: ReturnType<typeof recorder>[]
): Promise<App> {
  const imports = [RedisMessagingModule.forRoot({ bootTimeout: '1m', ...options })];
  const app = new App(await compile({ imports, providers }));
  await app.nest.init();
  return app;
}
