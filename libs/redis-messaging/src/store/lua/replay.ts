import { BASICS } from '../../redis/script.js';
import type { Fragment } from '../legacy-script.js';
import { PENDING } from './pending.js';

/**
 * Lua that tells whether a message is a replay. The field `replayed` of `generations` is the last id
 * that a move back has covered. A message that leaves its stream takes the answer with it, so one
 * that was suspended during the move is no replay. Nor is one that was pending: it is marked as
 * `original`, with the number of that move.
 */
export const REPLAY: Fragment = {
  uses: [BASICS, PENDING],
  lua: `
local function remember(subject, name, generation, state)
  redis.call('HSET', generations, subject .. ' ' .. name, generation .. ' ' .. state .. ' ' .. now())
end
local function remembered_number(field)
  return tonumber(string.match(redis.call('HGET', generations, field) or '', '^%d+'))
end
local replayed
local function is_replay(ref, id, move)
  if locate(ref) == redriven then return redis.call('HEXISTS', generations, id .. ' replay') == 1 end
  if replayed == nil then replayed = redis.call('HGET', generations, 'replayed') end
  if not replayed or is_before(replayed, id) then return false end
  return (remembered_number(id .. ' original') or -1) ~= (move or remembered_number('moves back'))
end
local function note_replay(ref)
  if locate(ref) == stream and is_replay(ref, ref) then remember(ref, 'replay', 0, 'noted') end
end
`,
};
