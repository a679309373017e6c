#!lua flags=allow-oom
-- Applies a retention policy. It removes nothing that an existing group has yet to finish.
--
-- Keys: the stream, the trim's receipt, the prefix of the groups' late lines, and then the keys of
-- `wire.letter_stream`.
-- Arguments: maxAge, maxLength and deadLetterMaxAge, each '' for no limit.
-- Result: a `TrimReply`.
local budget = require('lib.budget')
local clock = require('lib.clock')
local consumers = require('wire.consumers')
local entries = require('wire.entries')
local flat = require('lib.flat')
local groups = require('lib.groups')
local ids = require('lib.ids')
local letter_stream = require('wire.letter_stream')
local letters = require('wire.letters')
local losses = require('lib.losses')
local trimming = require('lib.trimming')
local walk = require('lib.walk')

-- It expires only so that a stream which another program deletes leaves nothing for good.
local RECEIPT_LIFE_MS = '31536000000'
-- Deleting entries one by one costs more than trimming, so a short wait is waited out.
local LONG_WAIT_MS = 60000

local stream, receipt, late_lines_prefix = unpack(KEYS)
local at = {}
at.letters, at.letter_counts, at.letter_versions, at.locked_letters, at.kept_letters =
  unpack(KEYS, 4)
local max_age, max_length, letter_age = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])

local function id_at_age(age)
  return math.max(clock.now() - age, 0) .. '-0'
end

-- The field `passed` is the last letter that had to be kept, so each is read only once.
local function expire_letter(id, fields)
  local message_id, group = letters.get(fields, 'id'), letters.get(fields, 'group')
  -- Format 2 did not note an unsettled letter when it wrote it.
  if require('wire.unsettled').of_letter(fields) then
    redis.call('HSET', at.kept_letters, id, message_id)
  end
  if redis.call('HEXISTS', at.kept_letters, id) == 1 then
    redis.call('HSET', at.kept_letters, 'passed', id)
  else
    letter_stream.delete(
      at,
      group,
      late_lines_prefix .. group,
      { { id = message_id, letter = id } }
    )
  end
end

local function expire_letters()
  local keep = trimming.first_to_keep(at.letters, id_at_age(letter_age))
  local passed = redis.call('HGET', at.kept_letters, 'passed')
  if ids.is_before('0-1', keep) then
    walk.stream(at.letters, passed and '(' .. passed or '-', '(' .. keep, expire_letter)
  end
  letter_stream.drop_if_empty(at)
end

-- The receipt has the highest id that retention has removed, and how many entries have gone.
local function write_receipt(last)
  local info = flat.by_name(redis.call('XINFO', 'STREAM', stream))
  local earlier = string.match(redis.call('GET', receipt) or '', '^%S+')
  if earlier == info['max-deleted-entry-id'] and ids.is_before(last, earlier) then
    last = earlier
  end
  local text = string.format('%s %d', last, info['entries-added'] - info.length)
  redis.call('SET', receipt, text, 'PX', RECEIPT_LIFE_MS)
end

-- Removes the oldest finished entries before any `bound`, until `length` entries are left.
local function remove(bound, length)
  local keep = trimming.first_to_keep(stream, bound)
  if not keep then return end
  local last = trimming.remove_before(stream, keep, redis.call('XLEN', stream) - length)
  local surplus = redis.call('XLEN', stream) - length
  local is_held_up = surplus > 0 and keep ~= bound and ids.is_before(keep, id_at_age(LONG_WAIT_MS))
  if is_held_up and budget.is_left() then
    last = trimming.remove_between(stream, bound, surplus) or last
  end
  if last then write_receipt(last) end
end

-- A group that has too many waiting messages for a trim to step over, and the key of the oldest.
local function find_holdup(before)
  for _, group in ipairs(groups.of(stream)) do
    for _, name in ipairs({ consumers.BLOCKED, consumers.QUEUED }) do
      local rows = group.pending > trimming.MAX_STEPPED_OVER
          and redis.call(
            'XPENDING',
            stream,
            group.name,
            '-',
            before,
            trimming.MAX_STEPPED_OVER,
            name
          )
        or {}
      local entry = #rows == trimming.MAX_STEPPED_OVER
        and redis.call('XRANGE', stream, rows[1][1], rows[1][1])[1]
      if entry then return { group.name, entries.key_of(entry[2]) or '' } end
    end
  end
end

-- Returns how many entries are left, and any holdup.
local function trim_entries()
  local old_length = redis.call('XLEN', stream)
  if max_age then remove(id_at_age(max_age), 0) end
  if max_length then remove(nil, max_length) end
  local length = redis.call('XLEN', stream)
  if length < old_length then losses.note_trim(stream) end
  local may_be_over = max_age or max_length and length > max_length
  return length, may_be_over and find_holdup(id_at_age(max_age or LONG_WAIT_MS))
end

if letter_age then expire_letters() end
local length, holdup = 0, nil
-- A process that only pushes to a queue knows it by the name of its list.
if redis.call('TYPE', stream).ok == 'stream' then
  length, holdup = trim_entries()
end
local letter_count = letter_age and redis.call('XLEN', at.letters) or 0
return { length, letter_count, budget.is_left() and 0 or 1, holdup }
