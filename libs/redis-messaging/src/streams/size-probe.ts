import { within } from '../async/timers.js';
import { CallError } from '../redis/call-error.js';
import type { Argument } from '../redis/resp.js';
import { Server } from '../redis/server.js';

/** Just under the lowest `client-query-buffer-limit` that Redis allows. */
const ALWAYS_TAKEN_BYTES = 1_000_000;
const TRIES = 3;
const OPENING_TIMEOUT_MS = 5000;

/** Starts the message of the refusal that stands in for the one that Redis doesn't send. */
export const TOO_LARGE = 'TOOLARGE';

/**
 * Finds out whether Redis takes a large command. Past `client-query-buffer-limit` it closes the
 * connection with no reply, which looks like an outage, and few hosts let an app read that setting.
 */
export class SizeProbe {
  private takenBytes: number = ALWAYS_TAKEN_BYTES;

  constructor(private readonly server: Server) {}

  /** Throws `TOO_LARGE` if Redis closes each connection that sends `args`, while it answers on another. */
  async check(key: string, args: readonly Argument[]): Promise<void> {
    const bytes = bytesIn(args);
    if (bytes <= this.takenBytes) return;
    for (let tries = 0; tries < TRIES; tries++) {
      if (await this.isTaken(key, args)) return void (this.takenBytes = bytes);
      await this.server.connectionFor(key).ping();
    }
    throw new CallError(
      'refused',
      `${TOO_LARGE} Redis closes the connection on a command of ${bytes} bytes. Raise its "client-query-buffer-limit", or the limit of a proxy in front of it.`,
    );
  }

  /** Call it after a lost connection, since the limit may be lower now. */
  reset(): void {
    this.takenBytes = ALWAYS_TAKEN_BYTES;
  }

  /** Runs a script that does nothing, on a connection of its own, so that no other command is lost with it. */
  private async isTaken(key: string, args: readonly Argument[]): Promise<boolean> {
    // Its loss is no outage, so it reports nothing.
    const apart = new Server(this.server.settings, () => undefined, 0);
    const connection = apart.connect(key);
    try {
      await within(OPENING_TIMEOUT_MS, connection.ready());
      await connection.ping();
      return await connection.call('eval', ['return', 0, ...args]).then(
        () => true,
        (error: CallError) => {
          if (error.sendState !== 'unanswered' || /silent/.test(connection.cause)) throw error;
          return false;
        },
      );
    } finally {
      await apart.close();
    }
  }
}

function bytesIn(args: readonly Argument[]): number {
  let bytes = 0;
  for (const each of args) if (typeof each !== 'number') bytes += Buffer.byteLength(each);
  return bytes;
}
