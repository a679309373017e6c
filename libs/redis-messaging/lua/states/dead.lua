-- The message was given up, and is a dead letter in a stream that all groups share. The related
-- keys are:
--
-- - `letter_counts` has the number of letters of each group.
-- - `kept_letters` has the letters that retention must keep, since they block an ordered key or are
--   unsettled. A letter is unsettled if it has a step to undo or children that have not ended.
-- - `locked_letters` has the letters of children that a plain redrive passes over.
-- - `late_lines` has, by message id, the journal lines that came from a message's children after it
--   became a dead letter.
local call = require('store.call')
local child_sets = require('store.child_sets')
local jobs = require('store.jobs')
local letter_stream = require('wire.letter_stream')
local letters = require('wire.letters')
local lists = require('lib.lists')
local moved = require('store.moved')
local ordered_keys = require('store.ordered_keys')
local keys = declare_keys(
  'letters',
  'letter_counts',
  'letter_versions',
  'kept_letters',
  'locked_letters',
  'late_lines'
)

local dead = { name = 'dead' }

-- The lock value for a child's letter once its parent has been undone. Any other value names the
-- run that holds the lock.
dead.PARENT_UNDONE = '1'

-- Adds the parent's address to a child's options, since the dead letter may outlive the child set
-- that stores that address.
local function options_of(job)
  local options = cjson.decode(job.terms)
  local parent = options.set and not options.parent and child_sets.parent_of(options.set)
  if not parent then return job.terms end
  return string.sub(job.terms, 1, -2) .. ',"parent":' .. cjson.encode(parent) .. '}'
end

local function write_letter(message)
  local job, ending = message.job, message.ending
  -- stylua: ignore
  local fields = letters.fields_for(message, {
    'group', call.group,
    'reason', ending.reason,
    'error', ending.failure,
    'attempts', ending.attempts,
    'job', job and options_of(job),
    'interrupted', job and job.interrupted or false,
  })
  return redis.call('XADD', keys.letters, '*', unpack(fields))
end

-- Each message has its contents and an `ending` from `store.give_up`. The new dead letter's id is
-- stored in `ending.letter`.
function dead.enter(messages)
  for _, message in ipairs(messages) do
    local ending = message.ending
    ending.letter = write_letter(message)
    call.note_letter(ending.letter, message.id, ending.reason, ending.failure)
    local blocks_key = call.letters_block_keys and ordered_keys.held_by(message.id)
    if blocks_key then moved.set({ message }, { moved.in_letter(ending.letter) }) end
    if blocks_key or ending.is_unsettled then
      redis.call('HSET', keys.kept_letters, ending.letter, message.id)
    end
    if ending.expects_outcomes then redis.call('HSETNX', keys.late_lines, message.id, '') end
    -- Errors are ignored here. If the script failed now, its retry would write a second letter.
    redis.pcall('HINCRBY', keys.letter_counts, call.group, 1)
  end
end

-- Lets retention delete these letters. The messages' ordered keys are unblocked at their next
-- `transition`.
function dead.unblock(messages)
  lists.call('HDEL', keys.kept_letters, lists.pluck(messages, 'letter'))
  -- The field `passed` is retention's cursor.
  if
    redis.call('HLEN', keys.kept_letters) == redis.call('HEXISTS', keys.kept_letters, 'passed')
  then
    redis.call('DEL', keys.kept_letters)
  end
  local places = {}
  for i, message in ipairs(messages) do
    places[i] = moved.in_letter(message.letter)
  end
  moved.forget(messages, places)
end

function dead.leave(messages)
  local at = {
    letters = keys.letters,
    letter_counts = keys.letter_counts,
    letter_versions = keys.letter_versions,
    locked_letters = keys.locked_letters,
    kept_letters = keys.kept_letters,
  }
  letter_stream.delete(at, call.group, keys.late_lines, messages)
  dead.unblock(messages)
  letter_stream.drop_if_empty(at)
end

dead.update_jobs = jobs.finish

-- Loads the message in a dead letter, with its contents, or returns nil. `letter` is the letter's
-- id, and `stored` has all the letter's fields. `journal` doesn't include the late lines.
function dead.load(letter_id)
  local entry = (letter_id or '') ~= ''
    and redis.call('XRANGE', keys.letters, letter_id, letter_id)[1]
  if not entry then return nil end
  -- Another program's letter may have more fields than `unpack` can take.
  local stored, fields = entry[2], {}
  for i = 1, #stored do
    fields[i] = stored[i]
  end
  local record = letters.remove_record(fields)
  return {
    id = record['_dlq.id'] or letter_id,
    state = dead,
    letter = letter_id,
    stored = stored,
    fields = fields,
    packed = record['_dlq.packed'],
    journal = record['_dlq.steps'] or '',
    job = false,
  }
end

-- The journal lines that arrived after the message became a dead letter, or false if the letter
-- expects none.
function dead.late_lines_of(id)
  return redis.call('HGET', keys.late_lines, id)
end

function dead.add_late_lines(id, lines)
  local earlier = dead.late_lines_of(id)
  if earlier then redis.call('HSET', keys.late_lines, id, earlier .. lines) end
end

-- Who has locked a letter, or false.
function dead.lock_of(letter_id)
  return redis.call('HGET', keys.locked_letters, letter_id)
end

-- A holder of nil unlocks it.
function dead.lock(letter_id, holder)
  if not holder then return redis.call('HDEL', keys.locked_letters, letter_id) end
  redis.call('HSET', keys.locked_letters, letter_id, holder)
end

return dead
