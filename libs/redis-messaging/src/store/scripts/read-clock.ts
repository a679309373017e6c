import { BASICS, READ_ONLY, Script } from '../../redis/script.js';

/** Keys: any, to choose a node. Result: its clock, in epoch ms. */
export const READ_CLOCK: Script = new Script(`${READ_ONLY}${BASICS}return now()`);
