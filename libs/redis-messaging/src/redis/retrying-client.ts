import { performance } from 'node:perf_hooks';
import { type CallError, isOutage } from './call-error.js';
import { throughOutages } from './outages.js';
import type { Argument } from './resp.js';
import type { Script } from './script.js';
import type { Server } from './server.js';

/**
 * Redis for a caller who waits for the answer. A call waits out an outage for up to `sendTimeout`,
 * but is made again only where it is known to have done nothing.
 */
export class RetryingClient {
  /** `write`, for what takes something that can `run` a script. */
  readonly writer: Pick<RetryingClient, 'run'> = {
    run: (script, keys, args) => this.write(script, keys, args),
  };

  constructor(
    private readonly server: Server,
    private readonly timeout: number,
  ) {}

  run<Reply>(script: Script, keys: readonly string[], args: readonly Argument[]): Promise<Reply> {
    return this.try(() => this.server.run(script, keys, args));
  }

  /** Like `run`, but resolves only once the replicas have what the script wrote. */
  write<Reply>(script: Script, keys: readonly string[], args: readonly Argument[]): Promise<Reply> {
    const deadline = performance.now() + this.timeout;
    return this.try(() =>
      this.server.write(script, keys, args, () => performance.now() < deadline),
    );
  }

  /** `key` says which node of a Cluster to ask. */
  call<Reply>(key: string, command: string, args: Argument[]): Promise<Reply> {
    return this.try(() => this.server.connectionFor(key).call(command, args));
  }

  try<Reply>(call: () => Promise<Reply>): Promise<Reply> {
    return throughOutages(call, {
      shouldRetry: (error) =>
        isOutage(error) && (error as CallError).sendState !== 'unanswered' && !this.server.isClosed,
      deadline: performance.now() + this.timeout,
    });
  }
}
