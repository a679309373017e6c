#!lua flags=allow-oom
-- Forgets the skipped ids up to the group's position, since the group will not read those entries.
local call = require('store.call')
local position = require('store.position')
local skipped = require('store.skipped')

local group = position.find_group()
if group then skipped.forget_up_to(group['last-delivered-id']) end
return call.reply()
