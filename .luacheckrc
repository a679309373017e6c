std = 'lua51'
include_files = { 'libs/redis-messaging/lua' }
-- Redis gives a script the first five. tools/bundle-lua.js replaces the last.
read_globals = { 'redis', 'KEYS', 'ARGV', 'cjson', 'cmsgpack', 'declare_keys' }
-- Redis has none of these.
not_globals = { 'debug', 'dofile', 'io', 'loadfile', 'module', 'os', 'package', 'print' }
max_line_length = 100
