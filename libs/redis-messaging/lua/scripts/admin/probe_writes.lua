#!lua flags=allow-oom
-- Does nothing. Redis takes it for a write, and so refuses it under MISCONF or NOREPLICAS.
return 1
