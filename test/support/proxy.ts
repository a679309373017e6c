import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { LOOPBACK } from '../../libs/redis-messaging/src/testing/spawn-server.js';
import { RequestBuffer } from './request-buffer.js';

interface Link {
  client: Socket;
  server: Socket;
  state: 'open' | 'black-hole' | 'cut-at-reply' | 'cutting';
  onCut?: () => void;
  /** Resolves once the replies that are held back have gone on. */
  delayed?: Promise<void>;
}

/** A request that is still on its way. Its sender has lost the connection. */
export interface HeldRequest {
  deliver(): void;
}

/** A TCP proxy in front of a loopback port, which fails in the ways that a network does. */
export class FaultProxy {
  private readonly links = new Set<Link>();
  private readonly listener = createServer({ allowHalfOpen: true, noDelay: true }, (client) =>
    this.link(client),
  );
  private refusing = false;
  private delay = 0;
  private cut?: { request: RegExp; onCut: () => void };
  private slow?: { request: RegExp; ms: number };
  private hold?: { request: RegExp; onHeld: (held: HeldRequest) => void };
  private refused?: RegExp;
  private rewrite = (reply: string): string => reply;

  private constructor(private targetPort: number) {}

  static async start(targetPort: number): Promise<FaultProxy> {
    const proxy = new FaultProxy(targetPort);
    await once(proxy.listener.listen(0, LOOPBACK), 'listening');
    return proxy;
  }

  get port(): number {
    return (this.listener.address() as AddressInfo).port;
  }

  get url(): string {
    return `redis://${LOOPBACK}:${this.port}`;
  }

  /** Resets every open connection. New ones work. */
  reset(): void {
    for (const link of this.links) this.sever(link);
  }

  /** Drops all traffic on open connections, and hides from each side that the other closed. */
  blackHole(): void {
    for (const link of this.links) link.state = 'black-hole';
  }

  /** Resets open connections, and new ones too until `up()`. */
  down(): void {
    this.refusing = true;
    this.reset();
  }

  up(): void {
    this.refusing = false;
  }

  /** Sends new connections to another port. Open ones stay. */
  redirect(targetPort: number): void {
    this.targetPort = targetPort;
  }

  /** Delivers the next request that matches, then resets its connection in place of the reply. */
  cutBeforeReply(request: RegExp): Promise<void> {
    return new Promise((onCut) => (this.cut = { request, onCut }));
  }

  /** Holds back the next request that matches, and those behind it, for this long. */
  delayRequest(request: RegExp, ms: number): void {
    this.slow = { request, ms };
  }

  /** Keeps the next request that matches, and resets its sender's connection. Returns how to call that off. */
  holdRequest(request: RegExp, onHeld: (held: HeldRequest) => void): () => void {
    this.hold = { request, onHeld };
    return () => (this.hold = undefined);
  }

  /** Has Redis refuse each script call with this text in it, until the result is called. */
  refuseScripts(text: string): () => void {
    this.refused = new RegExp(`\\neval(?=(sha)?\\r\\n((?!\\neval)[^])*${text})`, 'gi');
    return () => (this.refused = undefined);
  }

  /** Edits replies, read as Latin-1. An edit inside a bulk string must keep its length. */
  rewriteReplies(rewrite: (reply: string) => string): void {
    this.rewrite = rewrite;
  }

  /** Holds each reply back for this long. What is held back is lost when the server goes. */
  delayReplies(ms: number): void {
    this.delay = ms;
  }

  async stop(): Promise<void> {
    this.down();
    await once(this.listener.close(), 'close');
  }

  private link(client: Socket): void {
    if (this.refusing) return void client.resetAndDestroy();
    const server = connect({ port: this.targetPort, host: LOOPBACK, noDelay: true });
    const link: Link = { client, server, state: 'open' };
    this.links.add(link);
    const requests = new RequestBuffer();
    client.on('data', (chunk: Buffer) => this.forwardRequest(link, requests.push(chunk)));
    server.on('data', (bytes: Buffer) => this.forwardReply(link, bytes));
    for (const [socket, peer] of [
      [client, server],
      [server, client],
    ] as const) {
      socket.on('end', () => {
        if (link.state === 'cutting') this.sever(link);
        else if (link.state !== 'black-hole') peer.end();
      });
      socket.on('error', () => link.state !== 'black-hole' && this.sever(link));
      socket.on('close', () => peer.destroyed && this.links.delete(link));
    }
  }

  private forwardRequest(link: Link, bytes: Buffer): void {
    if (link.state === 'black-hole' || link.state === 'cutting' || bytes.length === 0) return;
    const request = bytes.toString('latin1');
    if (this.hold?.request.test(request)) {
      link.state = 'black-hole';
      this.links.delete(link);
      link.client.resetAndDestroy();
      this.hold.onHeld({ deliver: () => void link.server.end(bytes) });
      this.hold = undefined;
      return;
    }
    if (this.cut?.request.test(request)) {
      link.state = 'cut-at-reply';
      link.onCut = this.cut.onCut;
      this.cut = undefined;
    }
    if (this.slow?.request.test(request)) {
      link.server.cork();
      void sleep(this.slow.ms).then(() => link.server.uncork());
      this.slow = undefined;
    }
    link.server.write(this.refused ? request.replace(this.refused, '\nnope') : request, 'latin1');
  }

  private forwardReply(link: Link, bytes: Buffer): void {
    if (link.state === 'cut-at-reply') {
      // This may answer an earlier request. The server closes once it has read all that was sent.
      link.state = 'cutting';
      link.server.end();
    }
    const forward = (): void => {
      if (link.state !== 'open' || !link.client.writable) return;
      link.client.write(this.rewrite(bytes.toString('latin1')), 'latin1');
    };
    if (this.delay === 0 && !link.delayed) forward();
    else link.delayed = Promise.all([link.delayed, sleep(this.delay)]).then(forward);
  }

  private sever({ client, server, onCut }: Link): void {
    // A socket that has sent its FIN can't be reset.
    if (client.writable) client.resetAndDestroy();
    else client.destroy();
    server.destroy();
    onCut?.();
  }
}
