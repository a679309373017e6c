import { isRefusal } from '../redis/call-error.js';
import { PROBE_MEMORY } from '../redis/scripts.generated.js';
import { type Memory, readInfo } from '../redis/server-info.js';
import type { Server } from '../redis/server.js';

/** Stands in for the limit of a server that shows none. */
const NOMINAL_LIMIT = 2 ** 27;

/**
 * The memory and the `maxmemory` of a key's node, or `undefined` if it doesn't answer. A host may hide
 * them. Its server then counts as empty until it refuses writes, and as far past its limit from then on.
 */
export async function memoryAt(server: Server, key: string): Promise<Memory | undefined> {
  try {
    const info = await readInfo(server.connectionFor(key), 'memory');
    const [used, limit] = [Number(info.get('used_memory')), Number(info.get('maxmemory'))];
    if (used > 0 && limit > 0) return { used, limit };
    await server.run(PROBE_MEMORY, [key], []);
    return { used: 0, limit: NOMINAL_LIMIT };
  } catch (error) {
    return isRefusal(error, 'OOM') ? { used: 2 * NOMINAL_LIMIT, limit: NOMINAL_LIMIT } : undefined;
  }
}
