import { createHash } from 'node:crypto';
import { withWholeNumbers } from './whole-numbers.js';

/** A Lua script. Redis runs it as one atomic step, but never rolls it back. */
export class Script<KeyName extends string = string> {
  readonly source: string;
  readonly sha: string;

  /** @param keyNames The keys that its files declare, in the order of `KEYS`. */
  constructor(
    lua: string,
    readonly keyNames: readonly KeyName[] = [],
  ) {
    this.source = withWholeNumbers(lua);
    this.sha = createHash('sha1').update(this.source).digest('hex');
  }
}

/**
 * A script that has a useful answer even if it can write nothing. With its shebang, Redis refuses
 * it whole under `MISCONF` and `NOREPLICAS`, and `plain` then runs, up to its first write. The
 * shebang goes first because it is what makes a demoted primary answer `READONLY`.
 */
export class ReadMostlyScript<KeyName extends string = string> extends Script<KeyName> {
  readonly plain: Script = new Script(this.source.replace(/^#!.*/, ''));
}

/** The first line of a script that must run at `maxmemory` too, so that Redis can recover. */
export const ALLOW_OOM = '#!lua flags=allow-oom';

/** The first line of a script that only reads, which Redis runs at `maxmemory` too. */
export const READ_ONLY = '#!lua flags=no-writes';

/** Lua functions that many scripts share. */
export const BASICS = `
-- Redis's clock in milliseconds. Lua prints a number with 14 digits, which is enough.
local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- The replies of XINFO are names and values in turn.
local function by_name(flat)
  local named = {}
  for i = 1, #flat, 2 do named[flat[i]] = flat[i + 1] end
  return named
end

-- Compares as text, since the halves of an id are too large for Lua's numbers.
local function is_before(a, b)
  local a_time, a_sequence = string.match(a, '(%d+)-(%d+)')
  local b_time, b_sequence = string.match(b, '(%d+)-(%d+)')
  if a_time == b_time then a_time, b_time = a_sequence, b_sequence end
  if #a_time ~= #b_time then return #a_time < #b_time end
  return a_time < b_time
end

local function groups_of(key)
  if redis.call('EXISTS', key) == 0 then return {} end
  local groups = redis.call('XINFO', 'GROUPS', key)
  for i, flat in ipairs(groups) do groups[i] = by_name(flat) end
  return groups
end

local function find_group(key, name)
  for _, found in ipairs(groups_of(key)) do
    if found.name == name then return found end
  end
end

-- One call handles 500 entries or 4 MB, and then lets other clients have their turn.
local budget = 500
local function spend(fields)
  local count, bytes = fields and #fields or 0, 0
  for i = 1, count do bytes = bytes + #fields[i] end
  budget = budget - 1 - count * 0.02 - bytes / 8192
end
`;
