import type { BootAdvice } from './boot-advice.js';
import type { ServerOptions } from './server-options.js';

export interface NodeAddress {
  readonly host: string;
  readonly port: number;
}

export interface ClusterSettings {
  readonly seeds: readonly NodeAddress[];
  /** Where to reach a node that announces itself as `host:port`, if that is elsewhere. */
  translate(announced: string): NodeAddress | null | undefined;
}

/** What opens a socket to one server. */
export interface NodeOptions extends ServerOptions {
  /** On a Cluster, the host name of a seed. TLS uses it for a node that has only an address. */
  seedName?: string | undefined;
}

/** A connection's options, checked. On a Cluster, `options` are those of every node. */
export interface ConnectionSettings {
  /** The module option that gave these. */
  readonly option: 'connection' | 'pubsubConnection';
  /** Set where the user gave them in some other way than by that option. */
  readonly advice?: BootAdvice;
  readonly options: NodeOptions;
  readonly cluster?: ClusterSettings;
}
