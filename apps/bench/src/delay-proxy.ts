import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

/** The longest nap, and so the longest that an arrival goes unnoticed. */
const NAP_MS = 0.05;
const neverSignalled = new Int32Array(new SharedArrayBuffer(4));

interface Parcel {
  to: Socket;
  /** `null` ends the connection. */
  bytes: Buffer | null;
  arrivedAt: number;
}

/**
 * Delays every chunk by the same time, however many are in flight. Node's timers are only good to
 * a millisecond, and spinning would take a core from the contender, so it naps between polls.
 */
export class DelayProxy {
  private readonly parcels: Parcel[] = [];
  private readonly server = createServer({ noDelay: true }, (client) => this.link(client));
  private delivered = 0;
  private heldMs = 0;

  constructor(
    private readonly host: string,
    private readonly targetPort: number,
    private readonly delayMs: number,
  ) {}

  /** The mean time that a chunk was really held. It grows if the proxy can't keep up. */
  get meanDelay(): number {
    return this.heldMs / this.delivered;
  }

  async listen(): Promise<number> {
    await once(this.server.listen(0, this.host), 'listening');
    return (this.server.address() as AddressInfo).port;
  }

  close(): void {
    this.server.close();
  }

  private link(client: Socket): void {
    const upstream = connect({ host: this.host, port: this.targetPort, noDelay: true });
    this.forward(client, upstream);
    this.forward(upstream, client);
  }

  private forward(from: Socket, to: Socket): void {
    const hold = (bytes: Buffer | null): void => {
      const waiting = this.parcels.push({ to, bytes, arrivedAt: performance.now() });
      if (waiting === 1) setImmediate(this.deliver);
    };
    from.on('data', hold);
    from.on('close', () => hold(null));
    from.on('error', () => void to.destroy());
  }

  private readonly deliver = (): void => {
    const left = (): number => this.parcels[0]!.arrivedAt + this.delayMs - performance.now();
    // A nap overruns by about its own length, so the last stretch is polled.
    if (left() > 2 * NAP_MS) Atomics.wait(neverSignalled, 0, 0, NAP_MS);
    while (this.parcels.length > 0 && left() <= 0) {
      const { to, bytes, arrivedAt } = this.parcels.shift()!;
      this.delivered++;
      this.heldMs += performance.now() - arrivedAt;
      if (bytes) to.write(bytes);
      else to.end();
    }
    if (this.parcels.length > 0) setImmediate(this.deliver);
  };
}
