#!lua flags=allow-oom
-- Forgets the skipped ids that lie behind the group, since no read is on its way to them.
local call = require('store.call')
local position = require('store.position')
local skipped = require('store.skipped')

local group = position.find_group()
if group then skipped.forget_up_to(group['last-delivered-id']) end
return call.reply()
