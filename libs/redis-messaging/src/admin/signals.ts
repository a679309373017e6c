import { storedNameStart } from '../contracts/signal-contract.js';
import { READ_SIGNAL } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { describeStream } from '../store/stream-counts.js';
import type { StreamKeys } from '../wire/keys.js';
import { parseJson } from '../wire/parse-json.js';
import { notFound } from './not-found.js';

/** The signals of one name that suspended messages wait for. */
export interface AwaitedSignal {
  readonly name: string;
  /** A message that waits for two signals of this name counts twice. */
  readonly waits: number;
}

/** The latest send of a signal. */
export interface SentSignal {
  readonly payload: unknown;
  readonly sentAt: Date;
  /** Whether its `keepFor` is still running. If so, another send changes nothing without `replace`. */
  readonly isKept: boolean;
}

type SignalReply = [micros: string, payload: string, isKept: 0 | 1];

const MAX_NAMES = 100;
/** A row of the waiters' index starts with the JSON of a signal's name and id. */
const NAME_IN_ROW = /^\[("(?:[^"\\]|\\.)*")/;

/**
 * Counts the waits for each signal name, sorted by name. It jumps from name to name in the index,
 * so its cost doesn't grow with the number of messages.
 */
export async function countAwaitedSignals(
  { redis }: Runtime,
  keys: StreamKeys,
  group: string,
): Promise<AwaitedSignal[]> {
  const { groups } = await describeStream(redis, keys);
  if (!groups.includes(group)) throw notFound(keys.name, group, groups);
  const index = keys.waiters(group);
  const signals: AwaitedSignal[] = [];
  // Only the rows of signals start with `["`, and `#` is the character after the quote.
  for (let from = '[["'; signals.length < MAX_NAMES;) {
    const range = [index, from, '([#', 'BYLEX', 'LIMIT', 0, 1];
    const [row] = await redis.call<string[]>(index, 'zrange', range);
    if (!row) break;
    const name = JSON.parse(NAME_IN_ROW.exec(row)![1]!) as string;
    const start = storedNameStart(name);
    from = `(${start}~`;
    const waits = await redis.call<number>(index, 'zlexcount', [index, `[${start}`, from]);
    signals.push({ name, waits });
  }
  return signals;
}

export async function readSentSignal(
  runtime: Runtime,
  keys: StreamKeys,
  storedName: string,
): Promise<SentSignal | undefined> {
  const { redis, skew } = runtime;
  const reply = await redis.run<SignalReply | null>(READ_SIGNAL, [keys.signal(storedName)], [skew]);
  if (!reply) return undefined;
  const [micros, payload, isKept] = reply;
  return {
    payload: parseJson(runtime.cipherOf(keys).lenient.decryptJson(payload)),
    sentAt: new Date(Number(micros) / 1000),
    isKept: isKept === 1,
  };
}
