import { BASICS } from '../../redis/script.js';
import type { GroupScript } from '../../store/group-script.js';
import { legacyScript } from '../../store/legacy-script.js';
import {
  CONSUMER_NAMES,
  LIVE_CONSUMER,
  QUEUED,
  RETRYING,
  WAITING,
} from '../../store/lua/consumer-names.js';
import { JOB_CONTROL } from '../../store/lua/job-control.js';
import { KEY_OF } from '../../store/lua/lines.js';
import { SIGNALS } from '../../store/lua/signals.js';
import { VERSION_MARK } from '../../store/lua/versions.js';
import { SCAN_HASH, WALK } from '../../store/lua/walk.js';

/** Where a group's messages wait, in the order in which they move. A key's first message goes after those behind it, or they would start. */
export const WAITING_PLACES = [
  'unread',
  'behind-first',
  'pending',
  'redriven',
  'suspended',
] as const;

export type WaitingPlace = (typeof WAITING_PLACES)[number];

/** Which of a group's messages are meant. */
export interface WaitingSelection {
  readonly id?: string | undefined;
  readonly key?: string | undefined;
  /** None that was added after this. */
  readonly last: string;
  /** Nor one that began to wait after this time, such as one that was running then and has failed since. */
  readonly until: number;
  /** Default: every kind. */
  readonly kind?: 'retrying' | 'suspended' | undefined;
  /**
   * Set for a skip. `true` leaves the messages that are being undone or are past their point of no return.
   * `false` takes them, and also those that dead consumers hold in a group with no live one.
   */
  readonly undo?: boolean | undefined;
  /** For other programs' consumers. */
  readonly lease: number;
}

/**
 * A script that goes through a page of the messages that wait in one place. None that is running is
 * among them. `visit` sees `id`, `ref` (unless it is unread or suspended), `key` and `kind`.
 *
 * Arguments: the `WaitingPlace`, the cursor ('' at first), a `WaitingSelection` as JSON, and the most to visit.
 * Result: the next cursor (nil at the end), names and counts in turn, and for a skip how many of
 * those messages are unsettled and how many more it has spared.
 */
function waitingScript(visit: string, access?: 'reads'): GroupScript {
  return legacyScript(
    [BASICS, CONSUMER_NAMES, LIVE_CONSUMER, KEY_OF, WALK, SCAN_HASH, JOB_CONTROL, SIGNALS],
    `
  local place, cursor, wanted, room = args[1], args[2], cjson.decode(args[3]), tonumber(args[4])
  local found, counts, unsettled, past_return = find_group(stream, group), {}, 0, 0
  if not found then return { false, {}, 0, 0 } end
  local is_abandoned = wanted.undo == false and not has_live_consumer(group, wanted.lease)
  local function count(name) counts[name] = (counts[name] or 0) + 1 end
  local function visit(id, ref, key, kind)${visit}end
  local function consider(id, ref, fields, steps, kind)
    local key = key_of(fields) or redis.call('HGET', heads, id) or nil
    if room <= 0 or wanted.id and id ~= wanted.id or wanted.key and key ~= wanted.key or is_before(wanted.last, id) then return end
    if wanted.kind and kind ~= wanted.kind or not wanted.kind and wanted.undo ~= false and is_undoing(steps) then return end
    local state = wanted.undo ~= nil and unsettled_state(steps)
    if state and wanted.undo and #state.barriers > 0 then
      past_return = past_return + 1
      return
    end
    if state then unsettled = unsettled + 1 end
    room = room - 1
    visit(id, ref, key, kind)
  end
  local function consider_ref(ref, row)
    spend()
    if row and not is_reserved(row[2]) and not is_abandoned then return end
    -- One that went from unread straight into a line has waited all along.
    local is_in_line = row and row[4] == 1 and (row[2] == '${WAITING}' or row[2] == '${QUEUED}')
    local since = row and not is_in_line and now() - row[3] or locate(ref) == redriven and tonumber(string.match(ref, '%d+'))
    if since and since > wanted['until'] then return end
    local message = message_of(ref)
    if message.is_trimmed then return end
    local kind = row and (row[2] == '${RETRYING}' and 'retrying' or not is_reserved(row[2]) and 'abandoned') or 'unstarted'
    consider(message.id, ref, message.fields, message.steps, kind)
  end
  local function consider_suspended(id, message)
    if message and (message.since or 0) <= wanted['until'] then consider(id, nil, message.fields, message.steps, 'suspended') end
  end
  local first, last = wanted.id or '-', wanted.id or wanted.last

  if place == 'unread' then
    local after = cursor ~= '' and string.sub(cursor, 2) or '0-0'
    if is_before(after, found['last-delivered-id']) then after = found['last-delivered-id'] end
    cursor = is_before(after, last) and walk(stream, wanted.id or '(' .. after, last, function(id, fields)
      local is_passed_over = redis.call('ZSCORE', spared, spared_member(id)) or found.pending > 0 and pending_row(id)
      if not is_passed_over then consider(id, nil, fields, '', 'unstarted') end
    end)
  elseif place == 'redriven' then
    cursor = walk(redriven, cursor == '' and '-' or cursor, '+', function(id) consider_ref('r' .. id, pending_row('r' .. id)) end)
  elseif place == 'suspended' and wanted.id then
    consider_suspended(wanted.id, suspended_message(wanted.id))
    cursor = false
  elseif place == 'suspended' then
    cursor = scan_hash(suspended, cursor, function(id, packed) consider_suspended(id, cmsgpack.unpack(packed)) end)
  else
    local rows = redis.call('XPENDING', stream, group, cursor == '' and first or cursor, last, 200)
    cursor = false
    for i, row in ipairs(rows) do
      local is_behind = row[2] == '${WAITING}' and redis.call('HEXISTS', heads, row[1]) == 0
      if is_behind == (place == 'behind-first') then consider_ref(row[1], row) end
      if i == 200 or budget <= 0 and i < #rows then
        cursor = '(' .. row[1]
        break
      end
    end
  end

  local flat = {}
  for name, total in pairs(counts) do flat[#flat + 1], flat[#flat + 2] = name, total end
  return { cursor, flat, unsettled, past_return }
`,
    access,
  );
}

export const COUNT_BY_KIND: GroupScript = waitingScript(
  `
    count(kind)
`,
  'reads',
);

export const COUNT_BY_KEY: GroupScript = waitingScript(
  `
    if key and kind ~= 'suspended' then count(key) end
`,
  'reads',
);

export const RETRY_NOW: GroupScript = waitingScript(`
    -- It leaves the index of waiters, and may fail before it waits again.
    local deadline = not ref and tonumber(redis.call('ZSCORE', wakes, id)) or 0
    for _, signal in ipairs(deadline > now() + skew and deadline < math.huge and suspended_message(id).signals or {}) do
      if string.sub(signal, 1, ${VERSION_MARK.length}) ~= '${VERSION_MARK}' then note_waiter(signal_prefix .. signal, deadline, now() + skew) end
    end
    redis.call('ZADD', ref and retries or wakes, 'LT', now() + skew - 1, ref or id)
    if not counts[kind] then alert(woken) end
    count(kind)
`);

/** As a cancel does, so that steps are undone and callers are told. */
export const SKIP: GroupScript = waitingScript(`
    count(kind)
    local job = open_job(id)
    if job then return cancel_job(job) end
    ref = ref or resume(id)
    if not ref then return skip_unread(id) end
    give_up_cancelled(ref)
    if has_freed == 1 then alert(woken) end
`);

/** A skip with no undo. The message's steps stay as they are, and its children go on. */
export const DROP: GroupScript = waitingScript(`
    count(kind)
    local job = open_job(id)
    ref = ref or resume(id)
    if not ref then return job and cancel_job(job) or skip_unread(id) end
    local message, ending = message_of(ref), cancellation('none')
    finish({ ref })
    if has_freed == 1 then alert(woken) end
    if not job then return fail_request(message, by_name(message.fields), ending) end
    -- Resuming it has changed its record.
    job = record_of(id)
    mark_cancelled(job)
    note_effects(ending, job, message.steps, undo_state(message.steps))
    ending.has_effects, ending.standing = ending.has_effects or job.interrupted, standing_after(message.steps, false)
    end_job(job, ending)
`);
