import { ReadMostlyScript } from '../redis/script.js';
import { ALLOW_OOM, READ_ONLY, Script } from '../redis/script.js';
import type { DeadLetterReason } from '../wire/dead-letter.js';
import type { StreamKeys } from '../wire/keys.js';

/** Lua that scripts share. One that calls another's functions names it in `uses`. */
export type Fragment = string | { readonly uses: readonly Fragment[]; readonly lua: string };

/** Every key that a group's script can use, by its name in Lua. A script gets those that it names. */
const GROUP_KEYS = {
  stream: (keys) => keys.stream,
  redriven: (keys, group) => keys.redriven(group),
  retries: (keys, group) => keys.retries(group),
  history: (keys, group) => keys.attempts(group),
  dlq: (keys) => keys.deadLetters,
  dlq_counts: (keys) => keys.deadLetterCounts,
  dlq_versions: (keys) => keys.deadLetterVersions,
  heads: (keys, group) => keys.heads(group),
  chains: (keys, group) => keys.chains(group),
  paused: (keys, group) => keys.paused(group),
  starts: (keys, group) => keys.starts(group),
  spared: (keys, group) => keys.skipped(group),
  bulk_reads: (keys, group) => keys.bulkReads(group),
  removed_groups: (keys) => keys.removedGroups,
  lost_counts: (keys) => keys.lost,
  dlq_holds: (keys) => keys.lockedLetters,
  moved: (keys, group) => keys.moved(group),
  suspended: (keys, group) => keys.suspended(group),
  wakes: (keys, group) => keys.timers(group),
  waiters: (keys, group) => keys.waiters(group),
  signalled: (keys, group) => keys.notifications(group),
  woken: (keys, group) => keys.interrupts(group),
  generations: (keys, group) => keys.generations(group),
  open_jobs: (keys, group) => keys.openJobs(group),
  notices: (keys, group) => keys.crossSlotEvents(group),
  for_newer: (keys, group) => keys.forNewer(group),
  late_lines: (keys, group) => keys.lateLines(group),
  dlq_keeps: (keys) => keys.keptLetters,
  lines: (keys, group) => keys.queues(group),
  line_state: (keys, group) => keys.queueState(group),
  lines_in_use: (keys, group) => keys.queuesInUse(group),
  activity: (keys, group) => keys.activity(group),
  scheduled: (keys) => keys.scheduled,
  handled_types: (keys, group) => keys.handledTypes(group),
  unknown_types: (keys, group) => keys.unknownTypes(group),
  slots: (keys, group) => keys.slots(group),
  // A script adds the end of these, which it learns only as it runs. They are in the stream's slot too.
  turns_prefix: (keys, group) => keys.roundRobin(group, ''),
  key_starts_prefix: (keys, group) => keys.keyStarts(group, ''),
  job_prefix: (keys) => keys.job(''),
  changes_prefix: (keys) => keys.changes(''),
  set_prefix: (keys) => keys.childSet(''),
  signal_prefix: (keys) => keys.signal(''),
  // Only a queue has one, so it goes last, and is nil for a stream.
  list: (keys) => keys.list,
} satisfies Record<string, (keys: StreamKeys, group: string) => string | undefined>;

type KeyName = keyof typeof GROUP_KEYS;

/** What a script did beside its own result. */
export type GroupReply<Result> = [
  result: Result,
  letters: [id: string, messageId: string, reason: DeadLetterReason, error: string][],
  /** 1 where it has left something to take, such as an entry whose key has come free. */
  hasFreed: 0 | 1,
  /** How many entries it found to have been trimmed before they were read. */
  lost: number,
  /** 1 where the group has news for a parent or for children. */
  hasNotices: 0 | 1,
];

/** One that adds is refused at `maxmemory`, as `add` is. The others must run for Redis to recover. */
const SHEBANGS = { writes: ALLOW_OOM, 'mostly-reads': ALLOW_OOM, reads: READ_ONLY, adds: '#!lua' };

/**
 * A script about one group. Its body sees the keys above, `group`, the consumer's name as `me`, the
 * runtime's `skew`, whether a dead letter `holds_keys`, and its own arguments as `args`. Its reply is a `GroupReply`.
 */
export class GroupScript {
  readonly script: Script;
  private readonly keyNames: KeyName[];

  constructor(uses: readonly Fragment[], body: string, access: keyof typeof SHEBANGS = 'writes') {
    const lua = withoutComments(`${luaOf(uses)}
local function main()${body}end
return { main() or false, letters, has_freed, lost, has_notices }`);
    this.keyNames = (Object.keys(GROUP_KEYS) as KeyName[]).filter(
      (name) => name === 'stream' || new RegExp(`\\b${name}\\b`).test(lua),
    );
    const source = `${SHEBANGS[access]}
local ${this.keyNames.join(', ')} = unpack(KEYS)
local group, me, skew, holds_keys, args = ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1', { unpack(ARGV, 5) }
local letters, has_freed, lost, has_notices = {}, 0, 0, 0${lua}`;
    this.script = access === 'mostly-reads' ? new ReadMostlyScript(source) : new Script(source);
  }

  keysFor(keys: StreamKeys, group: string): string[] {
    return this.keyNames.flatMap((name) => GROUP_KEYS[name](keys, group) ?? []);
  }
}

/** The text of some fragments and of all that they use, each once. */
export function luaOf(fragments: readonly Fragment[]): string {
  return [...new Set(flatten(fragments))].join('');
}

function flatten(fragments: readonly Fragment[]): string[] {
  return fragments.flatMap((each) =>
    typeof each === 'string' ? each : [...flatten(each.uses), each.lua],
  );
}

function withoutComments(lua: string): string {
  return lua.replace(/^ *--.*\n/gm, '');
}
