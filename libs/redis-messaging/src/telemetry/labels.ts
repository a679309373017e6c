import type { Attributes } from '@opentelemetry/api';
import { isOwnError } from '../errors.js';
import type { Server } from '../redis/server.js';
import type { Runtime } from '../runtime.js';
import type { DeclaredChannel } from '../telemetry-hooks.js';

export const DESTINATION = 'messaging.destination.name';
export const TEMPLATE = 'messaging.destination.template';
export const GROUP = 'messaging.consumer.group.name';
/** Stands for every name past the limit. It is the conventions' word for that. */
export const OTHER = '_OTHER';

const MAX_NAMES = 100;

/** The labels of metrics. Each value makes a time series for good, so each kind has a limit. */
export class Labels {
  /** Any channel may be one user's, so a publish is labelled with its server alone. */
  readonly ofPublish: Attributes;
  private readonly ofServer: Attributes;
  private readonly seen = new Map<string, Set<string>>();

  constructor(private readonly runtime: Runtime) {
    this.ofServer = addressOf(runtime.server);
    this.ofPublish = addressOf(runtime.pubsubServer);
  }

  ofStream(stream: string): Attributes {
    return merged(this.ofServer, { [DESTINATION]: this.bounded('stream', stream) });
  }

  ofGroup({ stream, group }: { stream: string; group: string }): Attributes {
    return merged(this.ofStream(stream), { [GROUP]: this.bounded('group', group) });
  }

  /** What a broadcast handler declared, and never the channel that a message came by. */
  ofChannel({ pattern, declaredName }: DeclaredChannel): Attributes {
    return merged(this.ofPublish, {
      [pattern === undefined ? DESTINATION : TEMPLATE]: declaredName,
    });
  }

  ofError(error: unknown): Attributes {
    const name: unknown = isOwnError(error) ? error.code : (error as Error | undefined)?.name;
    return { 'error.type': typeof name === 'string' ? this.bounded('error', name) : OTHER };
  }

  private bounded(kind: string, name: string): string {
    const names = this.seen.get(kind) ?? new Set();
    if (names.has(name)) return name;
    if (names.size < MAX_NAMES) {
      this.seen.set(kind, names.add(name));
      return name;
    }
    if (!names.has(OTHER)) {
      names.add(OTHER);
      const message = `Metrics tell ${MAX_NAMES} ${kind} names apart. Further ones are counted as "${OTHER}", and have no gauges.`;
      this.runtime.report({ type: 'warning', message });
    }
    return OTHER;
  }
}

/** Every message does this several times, and V8 is slow to add members after a spread. */
export function merged(first: Attributes, second: Attributes): Attributes {
  return Object.assign({}, first, second);
}

/** The server as it was configured, which a failover doesn't change. */
function addressOf({ settings }: Server): Attributes {
  const { sentinels, name, path, host, port = 6379 } = settings.options;
  if (sentinels?.length) return { 'server.address': name };
  return path ? { 'server.address': path } : { 'server.address': host, 'server.port': port };
}
