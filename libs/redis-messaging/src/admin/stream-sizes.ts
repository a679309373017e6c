import { CallError, isOutage } from '../redis/call-error.js';
import type { Connection } from '../redis/connection.js';
import { measure } from '../retention/measure.js';
import type { Runtime } from '../runtime.js';
import type { Catalog } from './catalog.js';

export interface StreamSize {
  readonly name: string;
  /** An estimate. */
  readonly bytes: number;
  readonly wasTrimmed: boolean;
}

/** The app's streams on one master, largest first. `undefined` if Redis refuses to list them. */
export async function streamSizesOn(
  runtime: Runtime,
  catalog: Catalog,
  master: Connection,
): Promise<StreamSize[] | undefined> {
  const sizes: StreamSize[] = [];
  try {
    for (const name of await catalog.list()) {
      const { stream } = runtime.sourceOf({ kind: 'stream', name }).keys;
      if (runtime.server.connectionFor(stream) !== master) continue;
      sizes.push({ name, ...(await measure(runtime.redis, stream)) });
    }
  } catch (error) {
    if (error instanceof CallError && !isOutage(error)) return undefined;
    throw error;
  }
  return sizes.sort((a, b) => b.bytes - a.bytes);
}
