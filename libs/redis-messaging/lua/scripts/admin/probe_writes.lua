#!lua flags=allow-oom
-- Does nothing. Redis treats the script as a write, and so refuses it under MISCONF or NOREPLICAS.
return 1
