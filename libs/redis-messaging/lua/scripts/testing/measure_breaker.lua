#!lua flags=no-writes
-- Result: nil if the group's breaker is closed. Otherwise the ms until a trial is due, and 1 if a
-- take may still find an undo.
local backlog = require('store.backlog')
local breaker = require('store.breaker')
local call = require('store.call')

local open = breaker.find_open()
if not open then return call.reply() end
local may_have_undos = open.checkedUpTo ~= '' or backlog.count_due() > 0
return call.reply({ breaker.trial_in(open), may_have_undos and 1 or 0 })
