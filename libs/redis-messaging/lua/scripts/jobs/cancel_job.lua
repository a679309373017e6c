#!lua flags=allow-oom
-- Cancels a job.
--
-- Arguments: its id. Result: 1, unless it had ended or is past its point of no return.
local call = require('store.call')
local cancel = require('store.cancel')

return call.reply(cancel.job(call.args[1]) and 1 or 0)
