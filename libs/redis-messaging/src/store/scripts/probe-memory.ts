import { Script } from '../../redis/script.js';

/** Does nothing. Redis refuses it with `OOM` while it is over `maxmemory`. Keys: any, to pick the node. */
export const PROBE_MEMORY: Script = new Script('#!lua\nreturn 1');
