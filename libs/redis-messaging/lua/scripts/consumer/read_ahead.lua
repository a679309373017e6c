#!lua
-- The same as `read_into_queues`, for entries that nobody needs yet. Redis refuses it at
-- `maxmemory`.
return require('store.read_into_queues')()
