import type { Settings } from '../contenders/contender.js';
import type { ContenderName } from '../contenders/index.js';

export const WARM_UP = 'warm-up';
export const MEASURED = 'orders';

/** One contender at one piece of work, in a process and on a Redis of its own. */
export interface Trial {
  work:
    | 'drain'
    | 'add'
    | 'publish'
    | 'latency'
    | 'idle'
    | 'limited'
    | 'request'
    | 'children'
    | 'signal'
    | 'heap'
    | 'suspended'
    | 'tripped'
    | 'relay'
    | 'insert'
    | 'delay'
    | 'poll';
  /** Whether it is the outbox's work, which gets a Postgres too. */
  postgres?: boolean;
  /** Whether its messages wait for signals or a breaker, which no peer's do. */
  waits?: boolean;
  contender: ContenderName;
  /** Messages, or seconds of idling. */
  count: number;
  warmUp: number;
  /** How many orders are sent before the trial starts, where `count` is seconds. */
  backlog?: number;
  settings: Settings;
  callers?: number;
  handlerMs?: number;
  /** Whether a drain's clock starts at the end of the boot, to count what is read ahead. */
  fromBoot?: boolean;
  aof?: boolean;
  /** Whether the server has a replica. */
  replica?: boolean;
  /** Added each way between the contender and Redis. */
  delayMs?: number;
  /** Default: two minutes. */
  timeLimitMs?: number;
}

/** What a trial's process is told. */
export interface Assignment {
  trial: Trial;
  host: string;
  port: number;
  /** The port that the receiver uses: the proxy's, where there is one. */
  receiverPort: number;
  postgresUrl?: string;
  profile?: string;
}

export const UNITS = {
  rate: '/s',
  p50: ' µs',
  p99: ' µs',
  peakMemory: ' MB',
  heap: ' MB',
  longestScript: ' ms',
  slowestStart: ' ms',
  redisLoad: '%',
  commands: ' commands/s',
  commandsEach: ' commands each',
  queries: ' queries/s',
  redisCpu: ' µs',
  redisBytes: ' B',
  roundTrip: ' ms',
  proxyDelay: ' ms',
};

export type Metric = keyof typeof UNITS;
export type Figures = Partial<Record<Metric, number>>;
