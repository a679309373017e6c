import { MEASURE_STREAM } from '../redis/scripts.generated.js';
import type { ScriptRunner } from '../store/group-store.js';

export interface Measurement {
  /** An estimate. */
  readonly bytes: number;
  /** Whether any entry has ever been removed. */
  readonly wasTrimmed: boolean;
}

/** A key that holds no stream has no bytes. */
export async function measure(runner: ScriptRunner, stream: string): Promise<Measurement> {
  const [bytes, removed] = await runner.run<[number, number]>(MEASURE_STREAM, [stream], []);
  return { bytes, wasTrimmed: removed > 0 };
}
