import { isIP } from 'node:net';
import { checkServerIdentity, type ConnectionOptions as TlsOptions } from 'node:tls';
import type { NodeOptions } from '../options/connection-settings.js';

/** TLS options that send the server's name (SNI), by which a proxy picks its certificate. */
export function withServerName(tls: TlsOptions, node: NodeOptions): TlsOptions {
  const host = tls.host ?? node.host;
  if (tls.servername !== undefined || !host || node.path) return tls;
  if (isIP(host) === 0) return { ...tls, servername: host.replace(/\.$/, '') };
  if (node.seedName === undefined) return tls;

  // A Cluster has one certificate for its name, or one for each node's address.
  const check = tls.checkServerIdentity ?? checkServerIdentity;
  return {
    ...tls,
    servername: node.seedName,
    checkServerIdentity: (name, certificate) =>
      check(host, certificate) && check(name, certificate),
  };
}
