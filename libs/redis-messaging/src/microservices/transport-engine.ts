import { Engine } from '../engine.js';
import { Jobs } from '../jobs/jobs.js';

/** An engine whose requests can be answered in parts, which `RedisStreams.request` doesn't offer. */
export class TransportEngine extends Engine {
  readonly requests: Jobs = new Jobs(this.runtime, this.producer);

  override async close(): Promise<void> {
    await Promise.all([this.requests.close(), super.close()]);
  }
}
