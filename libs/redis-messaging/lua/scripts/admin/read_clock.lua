#!lua flags=no-writes
-- Keys: any, to choose a node. Result: that node's clock, in epoch ms.
return require('lib.clock').now()
