#!lua
-- Does nothing. Redis refuses it with OOM while it is over `maxmemory`.
--
-- Keys: any, to choose a node.
return 1
