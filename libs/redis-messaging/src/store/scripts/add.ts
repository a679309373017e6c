import { BASICS, Script } from '../../redis/script.js';
import { CREATE_JOB } from '../lua/job-record.js';
import { RIVAL_NAME } from '../lua/rival-name.js';
import { SIGNALS } from '../lua/signals.js';
import { ALERT } from '../lua/suspension.js';
import { REMOVE_SCHEDULED, STORE_TIMED, type TimingTerms } from '../lua/timing.js';

/** What goes before an entry's values, where a bare count of them won't do. */
export interface EntryTerms {
  count: number;
  ttl?: number | undefined;
  /** The place of the entry's dedupe key among the script's keys, that key's life in ms, and for a schedule the place of its `dedupeAlias`. */
  dedupe?: [place: number, life: number, alias?: number] | undefined;
  /** The entry is stored under this id for later, and not added now. */
  scheduleId?: string | undefined;
  /** Beside `scheduleId`. Where a repeat takes another's place, its "id" is both ids, joined by a comma. */
  timing?: TimingTerms & { skew: number };
  /**
   * For a schedule from the outbox: the place of its arrival key among the script's keys, its due
   * time, the ms that the key lasts after that, and the ms since the row was written. See `CANCEL`.
   */
  arrival?: [place: number, due: number, life: number, age: number];
  /** The key is a list, and the entry's one value is pushed onto it. Its "id" is the new length. */
  isJob?: true | undefined;
  /**
   * It is a job of this group. Unless it is a request, it has a record, with these `JobTerms` as JSON.
   * `keys` are what goes before its id in the record's key, and the group's index.
   */
  job?: { group: string; terms?: string; skew?: number; keys?: string[] };
  /**
   * It is no entry, but a signal, whose one value is its payload. Its "id" is 1, or 0 for a repeat.
   * `keys` are its own, its stream, and what goes before a group's name in `waiters`, `signalled` and `woken`.
   */
  signal?: { name: string; keepFor: number; replace?: boolean; skew: number; keys: string[] };
}

/** The "id" of a job whose group doesn't exist. */
export const NO_GROUP = '-';

/** The "id" of a schedule that was cancelled while it was in the outbox, and the start of its arrival key's value. */
export const CANCELLED = 'cancelled';

/** A repeated `submit` keeps an ended job's record this long at least, so that its caller can read the result. */
const RESUBMITTED_LIFE_MS = 60_000;

/** Lua that sets a signal, and tells each group that has a waiter for it. */
const SEND_SIGNAL = `${SIGNALS}
local sent = 0
local function send_signal(signal, payload)
  local key, source, waiters, signalled, woken = unpack(signal.keys)
  local clock = redis.call('TIME')
  local time = clock[1] * 1000 + math.floor(clock[2] / 1000) + signal.skew
  local kept_until, awaited_until = unpack(redis.call('HMGET', key, 'until', 'awaited'))
  if tonumber(kept_until or 0) >= time then
    if signal.replace then redis.call('HSET', key, 'payload', payload) end
    return signal.replace and 1 or 0
  end
  if kept_until then keep_earlier_send(key, signal.replace and payload) end
  -- In µs. From Redis 7.2 on, the clock stands still within a script.
  sent = sent + 1
  redis.call('HSET', key, 'at', string.format('%d', time * 1000 + clock[2] % 1000 + sent), 'until', string.format('%d', time + signal.keepFor), 'payload', payload)
  redis.call('PEXPIRE', key, string.format('%d', signal.keepFor), unpack((kept_until or awaited_until) and { 'GT' } or {}))
  if tonumber(awaited_until or 0) >= time then keep_signal(key) end
  for name in pairs(group_names(source)) do
    if redis.call('ZLEXCOUNT', waiters .. name, '[' .. signal.name, '(' .. signal.name .. ':') > 0 then
      redis.call('RPUSH', signalled .. name, signal.name)
      alert(woken .. name)
      keep_signal(key)
    end
  end
  return 1
end
`;

/** Lua that adds an entry, stamped with its expiry where it has one. */
export const ADD_ENTRY = `
local function add_entry(stream, fields, expires_at)
  if expires_at then
    fields[#fields + 1] = '_expires'
    fields[#fields + 1] = string.format('%d', math.max(expires_at, 1e11))
  end
  return redis.call('XADD', stream, '*', unpack(fields))
end
`;

/** Lua that stores a schedule from the outbox, unless it was cancelled on its way. `add` stores it. */
const ADD_ARRIVAL = `
local function add_arrival(terms, fields, add)
  local place, due, life = unpack(terms.arrival)
  local cancelled_at = string.match(redis.call('GET', KEYS[place]) or '', '^${CANCELLED} (%d+)')
  if not cancelled_at then
    local id = add(terms, fields)
    redis.call('SET', KEYS[place], id, 'PX', string.format('%d', math.max(due - now(), 0) + life))
    return id
  end
  -- The row may repeat one that was in the outbox with it. A message that was written since the cancel is a replacement.
  local first = terms.dedupe and redis.call('GET', KEYS[terms.dedupe[1]])
  local packed = first and redis.call('HGET', scheduled, first)
  if packed and (select(4, cmsgpack.unpack(packed)) or 0) < tonumber(cancelled_at) then remove_scheduled(scheduled, first) end
  return '${CANCELLED}'
end
`;

/** Lua for the places where the two scripts below differ. */
interface ReceiptRules {
  readonly renewReceipt: string;
  readonly beforeAdding: string;
  readonly storeReceipt: string;
}

function addScript({ renewReceipt, beforeAdding, storeReceipt }: ReceiptRules): Script {
  return new Script(`
local stream, receipt_key, scheduled = KEYS[1], KEYS[2], KEYS[3]
local receipt = redis.call('GET', receipt_key)
if receipt and tonumber(string.match(receipt, '^%d+')) >= tonumber(ARGV[1]) then
  -- A write, so that a WAIT after this repeat covers the batch itself.
  ${renewReceipt}
  return receipt
end
${beforeAdding}
if not receipt or #KEYS > 3 then${BASICS}${RIVAL_NAME}
  local rival = rival_of(stream, string.find(ARGV[3], '"isJob"', 1, true), true)
  -- Where other programs have made both streams, the dedupe keys are those of the name without braces.
  local twin = #KEYS > 3 and has_tag(stream) and twin_of(stream)
  if twin and type_of(twin) == 'stream' then rival = twin end
  if rival then return redis.error_reply('NAMECLASH ' .. name_clash(stream, rival)) end
end

-- The shared functions are defined in here, where a plain entry doesn't pay for them.
local function load_terms()${BASICS}${ADD_ENTRY}${ALERT}${CREATE_JOB}${STORE_TIMED}${REMOVE_SCHEDULED}${ADD_ARRIVAL}
  local names
  local function group_names(key)
    if names then return names end
    names = {}
    for _, found in ipairs(groups_of(key)) do names[found.name] = true end
    return names
  end${SEND_SIGNAL}
  local function add(terms, fields)
    if terms.signal then return send_signal(terms.signal, fields[1]) end
    if terms.isJob then return redis.call('LPUSH', stream, fields[2]) end
    local job, dedupe_key = terms.job, terms.dedupe and KEYS[terms.dedupe[1]]
    if job and not group_names(stream)[job.group] then return '${NO_GROUP}' end
    local id = dedupe_key and redis.call('GET', dedupe_key)
    if id and job and job.terms then
      local life = math.min(cjson.decode(job.terms).keepFor, ${RESUBMITTED_LIFE_MS})
      redis.call('PEXPIRE', job.keys[1] .. id, string.format('%d', life), 'GT')
    end
    if id then return id end
    if terms.scheduleId then
      id = terms.scheduleId
      -- The stream's key shows that the name is in use, and only a group makes one with no entry.
      if redis.call('EXISTS', stream) == 0 then
        redis.call('XGROUP', 'CREATE', stream, '_new', '0', 'MKSTREAM')
        redis.call('XGROUP', 'DESTROY', stream, '_new')
      end
      if terms.timing then
        local store = terms.timing.recurrence and store_repeat or store_debounced
        return table.concat({ store(scheduled, id, fields, terms.ttl, terms.timing, now() + terms.timing.skew) }, ',')
      end
      if dedupe_key then
        local written_at = now() - (terms.arrival and terms.arrival[4] or 0)
        redis.call('HSET', scheduled, id, cmsgpack.pack(fields, terms.ttl, nil, written_at), 'dedupe:' .. id, dedupe_key)
        redis.call('SET', KEYS[terms.dedupe[3]], id, 'PX', string.format('%d', terms.dedupe[2]))
      else
        redis.call('HSET', scheduled, id, cmsgpack.pack(fields, terms.ttl))
      end
    else
      id = add_entry(stream, fields, terms.ttl and now() + terms.ttl)
      if job and job.terms then
        create_job(job.keys[1] .. id, job.keys[2], id, job.group, job.terms)
        if dedupe_key then keep_job_until(job.keys[1] .. id, now() + job.skew + terms.dedupe[2]) end
      end
    end
    if dedupe_key then redis.call('SET', dedupe_key, id, 'PX', string.format('%d', terms.dedupe[2])) end
    return id
  end
  return function(terms, fields)
    if terms.arrival then return add_arrival(terms, fields, add) end
    return add(terms, fields)
  end
end

local add_on_terms, terms, terms_json
local ids, i = { ARGV[1] }, 3
while i <= #ARGV do
  local count = tonumber(ARGV[i])
  if count then
    ids[#ids + 1] = redis.call('XADD', stream, '*', unpack(ARGV, i + 1, i + count))
  else
    if ARGV[i] ~= terms_json then terms, terms_json = cjson.decode(ARGV[i]), ARGV[i] end
    count, add_on_terms = terms.count, add_on_terms or load_terms()
    ids[#ids + 1] = add_on_terms(terms, { unpack(ARGV, i + 1, i + count) })
  end
  i = i + count + 1
end
receipt = table.concat(ids, ' ')
${storeReceipt}
return receipt
`);
}

/**
 * Adds a batch of entries, once however often it is sent. The receipt holds the number and the
 * ids of this producer's last batch, so a repeat gets those ids and a straggler adds nothing.
 *
 * A name that would share keys with another is refused with `NAMECLASH`. That is checked for a
 * producer's first batch, and for one with dedupe keys, which the other name's could match.
 *
 * It has no shebang, so that at `maxmemory` a repeat can still read its receipt.
 *
 * Keys: stream, receipt, scheduled entries, then any dedupe keys. Arguments: batch number, the
 * receipt's life in ms, then for each entry a count or `EntryTerms`, and that many values.
 * Result: the batch number and the ids, joined by spaces.
 */
export const ADD: Script = addScript({
  renewReceipt: `redis.call('PEXPIRE', receipt_key, ARGV[2])`,
  beforeAdding: '',
  storeReceipt: `redis.call('SET', receipt_key, receipt, 'PX', ARGV[2])`,
});

/**
 * `ADD` for a relay. Its receipt has no expiry, and its second argument is a deadline in epoch ms,
 * past which it adds nothing and fails with `LAPSED`.
 */
export const ADD_RELAYED: Script = addScript({
  renewReceipt: `redis.call('SET', receipt_key, receipt, 'KEEPTTL')`,
  beforeAdding: `
if redis.call('TIME')[1] * 1000 > tonumber(ARGV[2]) then return redis.error_reply('LAPSED The send came too late.') end
-- A key of another type, or a command that the ACL denies, fails here and not after some entries
-- have been added. None of these calls changes anything.
redis.call('SET', receipt_key, receipt or '', 'XX', 'KEEPTTL')
redis.call('PEXPIRE', receipt_key, '1', 'GT')
redis.call('XLEN', stream)
redis.call('HLEN', scheduled)
for i = 4, #KEYS do redis.call('GET', KEYS[i]) end
local at = 3
while at <= #ARGV do
  local terms = not tonumber(ARGV[at]) and cjson.decode(ARGV[at])
  if terms and terms.signal then redis.call('HLEN', terms.signal.keys[1]) end
  at = at + 1 + (terms and terms.count or ARGV[at])
end`,
  storeReceipt: `redis.call('SET', receipt_key, receipt)`,
});
