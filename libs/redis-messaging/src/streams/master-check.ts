import { within } from '../async/timers.js';
import { CallError } from '../redis/call-error.js';
import type { Connection } from '../redis/connection.js';
import type { Server } from '../redis/server.js';

const OPENING_TIMEOUT_MS = 250;
const PING_TIMEOUT_MS = 1000;

/** Tells quickly whether a Cluster's master answers, so that a caller with work for the others doesn't wait for it. */
export class MasterCheck {
  /** Callers that ask together share one ping. */
  private readonly pings = new Map<Connection, Promise<boolean>>();

  constructor(private readonly server: Server) {}

  answers(key: string): Promise<boolean> {
    const connection = this.server.connectionFor(key);
    const ping =
      this.pings.get(connection) ??
      this.ping(connection).finally(() => this.pings.delete(connection));
    this.pings.set(connection, ping);
    return ping;
  }

  /** Throws as an outage does. A single server has no others to go on with, so it always passes. */
  async require(key: string): Promise<void> {
    if (!this.server.isCluster || (await this.answers(key))) return;
    throw new CallError('not-sent', `The Cluster's master for "${key}" does not answer.`);
  }

  private async ping(connection: Connection): Promise<boolean> {
    if (!connection.isReady && this.server.outage === undefined)
      await within(OPENING_TIMEOUT_MS, connection.ready());
    return within(PING_TIMEOUT_MS, connection.ping()).catch(() => false);
  }
}
