-- Tracks when a child's generations can be deleted. Their subject is the child's place under its
-- parent, so they are needed for as long as the parent can run again and submit another child
-- there.
--
-- The field `<subject> parent` of `store.generations` holds a note as JSON: the `parent`'s address,
-- the `ids` of the children that have had the place, and the `names` of the subject's other fields.
-- A parent that is a child itself can be submitted again too, so its children get no note.
local child_sets = require('store.child_sets')
local generations = require('store.generations')
local keys = declare_keys('generations')

local child_generations = {}

local has_any

local function decode(value)
  return cjson.decode(string.match(value, '{.*}'))
end

local function load(subject)
  local value = redis.call('HGET', keys.generations, subject .. ' parent')
  return value and decode(value)
end

local function save(subject, note)
  generations.remember(subject, 'parent', 0, 'noted ' .. cjson.encode(note))
end

local function new_note(job)
  local options = cjson.decode(job.terms)
  local parent = options.set and (options.parent or child_sets.parent_of(options.set))
  local _, _, _, is_root = unpack(parent and cjson.decode(parent) or {})
  return is_root and { parent = parent, ids = {}, names = {} }
end

-- The message, which is a job, has written the field `<subject> <name>`.
function child_generations.note_write(message, subject, name)
  local note = load(subject) or new_note(message.job)
  if not note then return end
  note.ids[message.id], note.names[name] = true, true
  save(subject, note)
end

-- Records that a child has been submitted. The first word of `place` is the subject.
function child_generations.note_child(place, id)
  if has_any == nil then has_any = redis.call('EXISTS', keys.generations) == 1 end
  local subject = has_any and string.match(place, '^%S+')
  local note = subject and load(subject)
  if not note then return end
  note.ids[id] = true
  save(subject, note)
end

-- The subject and the note, if the field holds one.
function child_generations.note_in(field, value)
  local subject = string.match(field, '^(%S+) parent$')
  return subject, subject and decode(value)
end

-- Deletes a subject's fields, unless its note has changed since it had this value.
function child_generations.forget(subject, value)
  if redis.call('HGET', keys.generations, subject .. ' parent') ~= value then return end
  for name in pairs(decode(value).names) do
    redis.call('HDEL', keys.generations, subject .. ' ' .. name)
  end
  redis.call('HDEL', keys.generations, subject .. ' parent')
end

return child_generations
