import {
  defineSignal,
  type Job,
  type MessageContext,
  UnrecoverableError,
} from 'nestjs-redis-messaging';
import type { App } from './app.js';
import { type Behaviour, type HandlerOptions, streamHandler } from './handlers.js';
import { GROUP, type Scenario } from './scenario.js';
import { until } from './until.js';

export const BY_GROUP = { group: GROUP };
export const LONG = { timeout: '1h' };

/** The handler's own decision to undo. */
export function giveUp(): never {
  throw new UnrecoverableError('Never packed.');
}

export function signalOf(t: Scenario, name = 'packed', options = {}) {
  return defineSignal(t.stream, name, options);
}

/** A second stream of the test, for children. On a Cluster it is in another slot. */
export function partsOf(t: Scenario): string {
  return `${t.id}-parts`;
}

export function partHandler(
  t: Scenario,
  options: Partial<HandlerOptions> = {},
  behave?: Behaviour<MessageContext>,
) {
  return streamHandler(partsOf(t), { group: GROUP, ...options }, behave);
}

export async function untilSuspended(app: App, stream: string, count = 1): Promise<void> {
  await until(async () => {
    const { lag, pending, suspended } = (await app.groupStats(stream, GROUP))!;
    return suspended === count && pending + lag === 0;
  });
}

/** Nothing of the group is left to run, now or later. */
export function untilFinished(app: App, stream: string): Promise<void> {
  return untilSuspended(app, stream, 0);
}

export function untilState(job: Job, state: string) {
  return until(async () => {
    const status = await job.status();
    return status?.state === state && status;
  });
}

export function aborted(signal: AbortSignal): Promise<unknown> {
  if (signal.aborted) return Promise.resolve(signal.reason);
  return new Promise((resolve) => signal.addEventListener('abort', () => resolve(signal.reason)));
}

type Act = (key: string) => unknown;

/** Steps that note what they do and undo, and the keys that they do it with. */
export function effects() {
  const log: string[] = [];
  const keys: Record<string, string[]> = {};
  const note = (what: string, key: string) => {
    log.push(what);
    (keys[what] ??= []).push(key);
  };
  const action = (name: string, act?: Act) => async (key: string) => {
    note(name, key);
    return (await act?.(key)) ?? name;
  };
  return {
    log,
    keys,
    /** A step with no undo. */
    final: (ctx: MessageContext, name: string, act?: Act) => ctx.step(name, action(name, act)),
    undoable: (
      ctx: MessageContext,
      name: string,
      act?: Act,
      undo?: (result: unknown, key: string) => unknown,
    ) =>
      ctx.step(name, action(name, act), {
        undo: (result, key) => {
          note(`undo ${name}`, key);
          return undo?.(result, key);
        },
      }),
  };
}

/** Moves a group back to the start as an older release does, which replays dead messages too. */
export async function replayBesideLetters(t: Scenario, stream: string = t.stream): Promise<void> {
  const [id] = (await t.redis.xrevrange(stream, '+', '-', 'COUNT', 1))[0]!;
  await t.redis.hset(`{${stream}}:generations:${GROUP}`, 'replayed', id);
  await t.redis.xgroup('SETID', stream, GROUP, '0');
}
