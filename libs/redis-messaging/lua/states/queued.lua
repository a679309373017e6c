-- Ready, in one of the queues of a group that has priorities, fair keys or shared limits.
local queued = { name = 'queued', is_pending = true }

return queued
