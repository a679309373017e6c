#!lua flags=allow-oom
-- Reads entries into a group's queues, for a consumer that needs them now. See
-- `store.read_into_queues` for the arguments and the result.
return require('store.read_into_queues')()
