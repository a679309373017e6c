import { isRefusal } from '../redis/call-error.js';
import { PROBE_MEMORY } from '../redis/scripts.generated.js';
import { type Memory, readInfo } from '../redis/server-info.js';
import type { Server } from '../redis/server.js';

/** The limit that is assumed if the server doesn't report a `maxmemory`. */
const NOMINAL_LIMIT = 2 ** 27;

/**
 * The used memory and the `maxmemory` of a key's node, or `undefined` if the node doesn't answer.
 * Some providers hide these figures. Such a server counts as empty while it accepts writes, and as
 * far over its limit while it refuses them.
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
