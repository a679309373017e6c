import type { AnySource } from '../admin/find-source.js';
import { within } from '../async/timers.js';
import { type SourceContract, sourceContract } from '../contracts/source-contract.js';
import { Engine } from '../engine.js';
import { checkObject, invalidOption, listOf, name, wholeNumber } from '../options/checks.js';
import { type Duration, durationFrom } from '../options/duration.js';
import type { OutboxStats } from '../outbox-hooks.js';
import { describeFailure } from '../wire/failure.js';
import {
  type CheckedOutboxLimits,
  type OutboxLimits,
  outboxLimits,
  passedOutboxLimits,
} from './outbox-health.js';

/** How far behind a stream's groups may be while the app counts as healthy. */
export interface HealthLimit {
  /** A stream or a queue. */
  stream: AnySource;
  /** Default: each group of the stream, wherever it runs. */
  group?: string;
  /** The most messages that may have yet to start. Default: no limit. */
  maxLag?: number | string;
  /** The most dead letters. Default: no limit. */
  maxDeadLetters?: number | string;
}

/** The options of `RedisMessagingHealth.check`. */
export interface HealthOptions {
  /** Default: none, and then the check sends no command. */
  limits?: readonly HealthLimit[];
  /** Puts the outbox's figures in the result, and checks them. `{}` sets no limit. Default: neither. */
  outbox?: OutboxLimits;
  /** How long Redis and Postgres may take to give the figures. Default: `'1s'`. */
  timeout?: Duration;
}

/** What `RedisMessagingHealth.check` found. */
export type HealthStatus = ({ status: 'up' } | { status: 'down'; message: string }) & {
  outbox?: OutboxStats;
};

interface Limit {
  readonly stream: string | SourceContract;
  readonly group?: string;
  readonly maxLag?: number;
  readonly maxDeadLetters?: number;
}

/** A bare name stays bare, since only Redis knows whether it is a queue's. */
function source(value: unknown, where: string): string | SourceContract {
  const contract = sourceContract(value, where);
  return typeof value === 'string' ? contract.name : contract;
}

const LIMIT_CHECKS = {
  stream: source,
  group: name,
  maxLag: wholeNumber(0),
  maxDeadLetters: wholeNumber(0),
} as const;

function limit(value: unknown, where: string): Limit {
  const checked = checkObject(LIMIT_CHECKS, value, where);
  if (checked.maxLag === undefined && checked.maxDeadLetters === undefined) {
    throw invalidOption(`${where} limits nothing. Give "maxLag" or "maxDeadLetters".`);
  }
  return { ...checked, stream: source(checked.stream, `${where}: "stream"`) };
}

const CHECKS = { limits: listOf(limit), outbox: outboxLimits, timeout: durationFrom(1) } as const;

/** A health indicator, in the form that `@nestjs/terminus` takes. */
export class RedisMessagingHealth {
  constructor(private readonly engine: Engine) {}

  /**
   * Down while a connection is lost, a handler is stuck, a limit is passed, or the app is starting
   * or stopping. It rejects only for a bad option.
   */
  async check<Key extends string = 'redis-messaging'>(
    key: Key = 'redis-messaging' as Key,
    options: HealthOptions = {},
  ): Promise<Record<Key, HealthStatus>> {
    const where = 'RedisMessagingHealth.check';
    name(key, `${where}: the key`);
    const { limits = [], outbox, timeout = 1000 } = checkObject(CHECKS, options, where);
    if (outbox && !this.engine.admin.outbox)
      throw invalidOption(`${where}: "outbox" needs RedisMessagingPostgresModule.`);
    const own = this.ownProblems();
    const [ofStreams, { problems: ofOutbox, ...figures }] = await Promise.all([
      own.length > 0 ? own : this.passedLimits(limits, timeout),
      outbox ? this.measureOutbox(outbox, timeout) : { problems: [] },
    ]);
    const problems = [...ofStreams, ...ofOutbox];
    const status: HealthStatus =
      problems.length > 0 ? { status: 'down', message: problems.join(' ') } : { status: 'up' };
    return { [key]: { ...status, ...figures } } as Record<Key, HealthStatus>;
  }

  private async measureOutbox(
    limits: CheckedOutboxLimits,
    timeout: number,
  ): Promise<{ problems: string[]; outbox?: OutboxStats }> {
    const measured = this.engine.admin.outbox!.stats();
    try {
      if (!(await within(timeout, measured)))
        return { problems: [`Postgres did not answer within ${timeout} ms.`] };
      const outbox = await measured;
      return { problems: passedOutboxLimits(outbox, limits), outbox };
    } catch (error) {
      return { problems: [`The outbox can't be checked (${describeFailure(error).message}).`] };
    }
  }

  private ownProblems(): string[] {
    const { runtime, isRunning, consumers } = this.engine;
    const outage = runtime.server.outage ?? runtime.pubsubServer.outage;
    if (outage !== undefined) return [`The connection to Redis is down (${outage}).`];
    if (!isRunning) return ['The app is starting or shutting down.'];
    const relayProblem = runtime.outbox?.problem;
    if (relayProblem !== undefined)
      return [`The outbox's relay is stuck (${withoutFullStop(relayProblem)}).`];
    return consumers.all.flatMap(({ handler, consumer }) => {
      const problem = consumer?.problem;
      return problem === undefined
        ? []
        : [`${handler.label} is stuck (${withoutFullStop(problem)}).`];
    });
  }

  private async passedLimits(limits: readonly Limit[], timeout: number): Promise<string[]> {
    const measured = Promise.all(limits.map((each) => this.measure(each)));
    try {
      if (await within(timeout, measured)) return (await measured).flat();
      return [`Redis did not answer within ${timeout} ms.`];
    } catch (error) {
      return [`The limits can't be checked (${describeFailure(error).message}).`];
    }
  }

  private async measure(limit: Limit): Promise<string[]> {
    const { stream, group, maxLag = Infinity, maxDeadLetters = Infinity } = limit;
    const title = typeof stream === 'string' ? stream : stream.name;
    const stats = await this.engine.admin.stats(stream);
    const groups = stats.groups.filter(({ name }) => name === (group ?? name));
    // A misspelt name would otherwise be healthy for ever.
    if (groups.length === 0) {
      return [`"${title}" has no group${group === undefined ? '' : ` "${group}"`}.`];
    }
    const problems: string[] = [];
    for (const { name, lag, deadLetters } of groups) {
      const place = `"${title}" (group "${name}")`;
      if (lag > maxLag) problems.push(`${place} has a lag of ${lag}, over ${maxLag}.`);
      if (deadLetters > maxDeadLetters) {
        problems.push(`${place} has ${deadLetters} dead letter(s), over ${maxDeadLetters}.`);
      }
    }
    return problems;
  }
}

function withoutFullStop(text: string): string {
  return text.replace(/\.+$/, '');
}
