import { performance } from 'node:perf_hooks';
import type { WriteOptions } from '../options/write-options.js';
import type { Argument } from '../redis/resp.js';
import type { TimingTerms } from '../store/lua/timing.js';
import type { EntryTerms } from '../store/scripts/add.js';
import { JOB_REQUEST } from '../wire/entry.js';
import type { Written } from '../wire/fields.js';
import type { JobMark, JobTerms } from '../wire/job.js';
import type { StreamKeys } from '../wire/keys.js';
import {
  aliasKey,
  ARRIVAL_KEPT_MS,
  dedupeAlias,
  readOutboxScheduleId,
} from '../wire/outbox-schedule-id.js';

/** What makes an entry a job. */
export interface JobOptions extends Pick<JobMark, 'group' | 'heldKeys'> {
  readonly terms?: JobTerms;
  /** A request has this in place of terms. Its caller gives up at `startBy`, on `performance.now()`. */
  readonly request?: { readonly watcher: string; readonly token: string; readonly startBy: number };
}

export type EntryOptions = WriteOptions & { readonly job?: JobOptions };

/** An entry that is ready for Redis, or a signal, whose one field is its payload. */
export interface EncodedEntry {
  readonly fields: readonly Written[];
  readonly options: Pick<EntryOptions, 'key' | 'ttl' | 'dedupeKey' | 'dedupeFor' | 'job'>;
  readonly scheduleId?: string | undefined;
  /** For a schedule from the outbox, the ms since its row was written. */
  readonly age?: number;
  readonly timing?: TimingTerms | undefined;
  readonly signal?:
    { readonly name: string; readonly keepFor: number; readonly replace?: boolean } | undefined;
}

const DEFAULT_DEDUPE_MS = 3_600_000;

/** The keys and arguments of a script that adds a batch. `head` is its first two arguments. */
export function addArguments(
  keys: StreamKeys,
  receipt: string,
  head: readonly [batch: number, limit: number],
  entries: readonly EncodedEntry[],
  skew: number,
): [keys: string[], args: Argument[]] {
  const scriptKeys = [keys.list ?? keys.stream, receipt, keys.scheduled];
  const args: Argument[] = [...head];
  for (const { fields: own, options, scheduleId, age = 0, timing, signal } of entries) {
    const { job, ttl, dedupeKey, dedupeFor = DEFAULT_DEDUPE_MS } = options;
    const fields = job?.request ? withRequest(own, job.request) : own;
    const terms: EntryTerms = {
      count: fields.length,
      ttl,
      scheduleId,
      isJob: keys.list ? true : undefined,
    };
    if (dedupeKey !== undefined) {
      terms.dedupe = [
        scriptKeys.push(keys.dedupe(scheduleId ? 'schedule' : job ? 'submit' : 'add', dedupeKey)),
        dedupeFor,
      ];
      if (scheduleId) terms.dedupe.push(scriptKeys.push(aliasKey(keys, dedupeAlias(dedupeKey))));
    }
    if (timing) terms.timing = { ...timing, skew };
    const relayed = scheduleId && readOutboxScheduleId(keys, scheduleId);
    if (relayed)
      terms.arrival = [
        scriptKeys.push(relayed.arrivalKey),
        relayed.due - skew,
        ARRIVAL_KEPT_MS,
        age,
      ];
    if (job) terms.job = jobTermsOf(keys, job, skew);
    if (signal) {
      const prefixes = [keys.waiters(''), keys.notifications(''), keys.interrupts('')];
      terms.signal = {
        ...signal,
        skew,
        keys: [keys.signal(signal.name), keys.stream, ...prefixes],
      };
    }
    const isPlain =
      ttl === undefined && !scheduleId && !terms.dedupe && !terms.isJob && !job && !signal;
    args.push(isPlain ? fields.length : JSON.stringify(terms), ...fields);
  }
  return [scriptKeys, args];
}

function jobTermsOf(
  keys: StreamKeys,
  { group, terms }: JobOptions,
  skew: number,
): NonNullable<EntryTerms['job']> {
  return terms
    ? { group, terms: JSON.stringify(terms), skew, keys: [keys.job(''), keys.openJobs(group)] }
    : { group };
}

/** Worked out at each send, so that the time which an outage took counts too. */
function withRequest(
  fields: readonly Written[],
  { watcher, token, startBy }: NonNullable<JobOptions['request']>,
): Written[] {
  return [...fields, JOB_REQUEST, `${watcher} ${token} ${Math.floor(startBy - performance.now())}`];
}
