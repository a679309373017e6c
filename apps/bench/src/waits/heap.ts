import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

setFlagsFromString('--expose-gc');
export const collectGarbage = runInNewContext('gc') as () => void;

/** In MB. */
export function liveHeap(): number {
  collectGarbage();
  return process.memoryUsage().heapUsed / 1e6;
}
