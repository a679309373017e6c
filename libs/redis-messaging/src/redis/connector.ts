import { connect, type Socket } from 'node:net';
import { connect as connectTls, type ConnectionOptions as TlsOptions } from 'node:tls';
import { AbstractConnector } from 'ioredis';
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
    return this.stream;
  }
}
