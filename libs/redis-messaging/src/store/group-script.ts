import type { Script } from '../redis/script.js';
import type { DeadLetterReason } from '../wire/dead-letter.js';
import type { StreamKeys } from '../wire/keys.js';

/** Every key that a group's Lua can declare, by its name there. */
export const GROUP_KEYS = {
  stream: (keys) => keys.stream,
  redriven: (keys, group) => keys.redriven(group),
  retries: (keys, group) => keys.retries(group),
  attempts: (keys, group) => keys.attempts(group),
  letters: (keys) => keys.deadLetters,
  letter_counts: (keys) => keys.deadLetterCounts,
  letter_versions: (keys) => keys.deadLetterVersions,
  heads: (keys, group) => keys.heads(group),
  chains: (keys, group) => keys.chains(group),
  paused: (keys, group) => keys.paused(group),
  starts: (keys, group) => keys.starts(group),
  skipped: (keys, group) => keys.skipped(group),
  bulk_reads: (keys, group) => keys.bulkReads(group),
  removed_groups: (keys) => keys.removedGroups,
  lost_counts: (keys) => keys.lost,
  read_count: (keys, group) => keys.readCount(group),
  locked_letters: (keys) => keys.lockedLetters,
  moved: (keys, group) => keys.moved(group),
  suspended: (keys, group) => keys.suspended(group),
  timers: (keys, group) => keys.timers(group),
  waiters: (keys, group) => keys.waiters(group),
  notifications: (keys, group) => keys.notifications(group),
  interrupts: (keys, group) => keys.interrupts(group),
  generations: (keys, group) => keys.generations(group),
  salts: (keys, group) => keys.salts(group),
  open_jobs: (keys, group) => keys.openJobs(group),
  cross_slot_events: (keys, group) => keys.crossSlotEvents(group),
  for_newer: (keys, group) => keys.forNewer(group),
  late_lines: (keys, group) => keys.lateLines(group),
  kept_letters: (keys) => keys.keptLetters,
  queues: (keys, group) => keys.queues(group),
  queue_state: (keys, group) => keys.queueState(group),
  queues_in_use: (keys, group) => keys.queuesInUse(group),
  rules: (keys, group) => keys.rules(group),
  for_type: (keys, group) => keys.forType(group),
  activity: (keys, group) => keys.activity(group),
  scheduled: (keys) => keys.scheduled,
  handled_types: (keys, group) => keys.handledTypes(group),
  unknown_types: (keys, group) => keys.unknownTypes(group),
  slots: (keys, group) => keys.slots(group),
  batch_slots: (keys, group) => keys.batchSlots(group),
  tripped: (keys, group) => keys.tripped(group),
  latest_runs: (keys, group) => keys.latestRuns(group),
  // Prefixes of keys whose full names a script learns only as it runs. Those keys are in the
  // stream's hash slot too.
  round_robin_prefix: (keys, group) => keys.roundRobin(group, ''),
  key_starts_prefix: (keys, group) => keys.keyStarts(group, ''),
  job_prefix: (keys) => keys.job(''),
  own_id_prefix: (keys) => keys.ownIdPrefix,
  changes_prefix: (keys) => keys.changes(''),
  set_prefix: (keys) => keys.childSet(''),
  signal_prefix: (keys) => keys.signal(''),
  // Only a list queue has this key, so it is nil for a stream.
  list: (keys) => keys.list,
} satisfies Record<string, (keys: StreamKeys, group: string) => string | undefined>;

export type GroupKeyName = keyof typeof GROUP_KEYS;

/** A script about one group. See lua/store/call.lua for its arguments. */
export type GroupScript = Script<GroupKeyName>;

/** A group script's result, and what else it did. */
export type GroupReply<Result> = [
  result: Result,
  letters: [id: string, messageId: string, reason: DeadLetterReason, error: string][],
  /** 1 if it has made a message ready, such as one whose key has come free. */
  hasReady: 0 | 1,
  /** How many entries it found to have been trimmed before they were read. */
  lost: number,
  /** 1 if the group has cross-slot events to deliver to a parent or to children. */
  hasEvents: 0 | 1,
];

/** The keys that a script declares. */
export function keysFor({ keyNames }: GroupScript, keys: StreamKeys, group: string): string[] {
  return keyNames.flatMap((name) => GROUP_KEYS[name](keys, group) ?? []);
}
