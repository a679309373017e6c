import { ALLOW_OOM, READ_ONLY, ReadMostlyScript, Script } from '../redis/script.js';
import { GROUP_KEYS, type GroupKeyName, type GroupScript } from './group-script.js';

/** Lua that scripts share. One that calls another's functions names it in `uses`. */
export type Fragment = string | { readonly uses: readonly Fragment[]; readonly lua: string };

const VARIABLES: Partial<Record<GroupKeyName, string>> = {
  attempts: 'history',
  letters: 'dlq',
  letter_counts: 'dlq_counts',
  letter_versions: 'dlq_versions',
  skipped: 'spared',
  locked_letters: 'dlq_holds',
  kept_letters: 'dlq_keeps',
  timers: 'wakes',
  notifications: 'signalled',
  interrupts: 'woken',
  cross_slot_events: 'notices',
  queues: 'lines',
  queue_state: 'line_state',
  queues_in_use: 'lines_in_use',
  round_robin_prefix: 'turns_prefix',
};

const SHEBANGS = { writes: ALLOW_OOM, 'mostly-reads': ALLOW_OOM, reads: READ_ONLY, adds: '#!lua' };

/** A group's script whose Lua is not yet in lua/. */
export function legacyScript(
  uses: readonly Fragment[],
  body: string,
  access: keyof typeof SHEBANGS = 'writes',
): GroupScript {
  const lua = `${luaOf(uses)}
local function main()${body}end
return { main() or false, letters, has_freed, lost, has_notices }`.replace(/^ *--.*\n/gm, '');
  const variableOf = (name: GroupKeyName): string => VARIABLES[name] ?? name;
  const keyNames = (Object.keys(GROUP_KEYS) as GroupKeyName[]).filter(
    (name) => name === 'stream' || new RegExp(`\\b${variableOf(name)}\\b`).test(lua),
  );
  const source = `${SHEBANGS[access]}
local ${keyNames.map(variableOf).join(', ')} = unpack(KEYS)
local group, me, skew, holds_keys, args = ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1', { unpack(ARGV, 5) }
local letters, has_freed, lost, has_notices = {}, 0, 0, 0${lua}`;
  return new (access === 'mostly-reads' ? ReadMostlyScript : Script)(source, keyNames);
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
