import { connect, type Socket } from 'node:net';
import { connect as connectTls, type ConnectionOptions as TlsOptions } from 'node:tls';
import { AbstractConnector } from 'ioredis';
import { afterIo } from '../async/timers.js';
import type { NodeOptions } from '../options/connection-settings.js';
import { withServerName } from './server-name.js';

/**
 * Opens the socket to a known address. ioredis's own connector sends no server name, and waits for
 * `process.nextTick`, which never calls back under a test's fake timers.
 */
export class Connector extends AbstractConnector {
  private readonly options: NodeOptions;

  constructor(options: unknown) {
    super((options as NodeOptions).disconnectTimeout!);
    this.options = options as NodeOptions;
  }

  async connect(): Promise<Socket> {
    const { path, host, port, family, tls } = this.options;
    const address = path ? { path } : { host, port: port!, family };
    this.stream = tls
      ? connectTls({ ...address, ...withServerName(tls as TlsOptions, this.options) })
      : connect(address);
    this.stream.once('error', (error) => (this.firstError = error));
    this.keepRefusal(this.stream);
    return this.stream;
  }

  /**
   * A server with no room for a client says so unasked, and hangs up. ioredis would take that for a
   * reply that it can ignore, and a second write would fail before it was read.
   */
  private keepRefusal(socket: Socket): void {
    socket.once('connect', () => {
      socket.cork();
      afterIo(() => socket.uncork());
    });
    socket.once('data', (chunk: Buffer) => {
      const [, refusal] =
        /^-(ERR max number of clients[^\r]*)/.exec(chunk.toString('latin1')) ?? [];
      if (refusal) socket.destroy(new Error(refusal));
    });
  }
}
