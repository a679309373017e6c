import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Dashboard } from '../../dashboard/dashboard.js';
import { wholeNumber } from '../../options/checks.js';
import type { Command } from '../command.js';

const LOOPBACK = '127.0.0.1';
/** Any port, since an SSH tunnel may have its own. Another name is a site that rebound its DNS. */
const OWN_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

export const dashboard: Command = {
  name: 'dashboard',
  usage: '',
  arity: [0, 0],
  summary: 'Serve the dashboard on this machine',
  details: ['It listens on loopback only. Its address holds a random token, new each time.'],
  examples: ['', '--port 4000 --read-only'],
  flags: ['port', 'read-only', 'postgres', 'schema'],
  async run({ engine: { admin, pubsub }, flags, terminal, openOutbox }): Promise<void> {
    const port = wholeNumber(0, 65_535)(flags.port ?? 0, '--port');
    const outbox = await openOutbox();
    const pages = new Dashboard({ admin, pubsub, outbox, readOnly: flags['read-only'] ?? false });
    const token = randomBytes(24).toString('base64url');
    const server = createServer((request, response) => {
      const [, given = '', subPath = ''] = /^\/([^/?]*)([^?]*)/.exec(request.url ?? '') ?? [];
      if (OWN_HOST.test(request.headers.host ?? '') && isSame(given, token))
        void pages.handle(request, response, subPath);
      else refuse(response);
    });

    const stopped = once(terminal.interruption(), 'abort');
    await once(server.listen(port, LOOPBACK), 'listening');
    const url = `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/${token}/`;
    terminal.result({ url }, () => terminal.line(['cyan', url]));
    terminal.note(['dim', 'Open this address, and keep it to yourself. Ctrl-C stops.']);

    await stopped;
    pages.close();
    server.close();
    server.closeAllConnections();
  },
};

function isSame(given: string, token: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(token)];
  return a.length === b.length && timingSafeEqual(a, b);
}

function refuse(response: ServerResponse): void {
  response.writeHead(403, { 'content-type': 'text/plain' });
  response.end('Open the address that "redis-messaging dashboard" printed.\n');
}
