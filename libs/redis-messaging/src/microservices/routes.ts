import type { MessageContext } from '../workflow/message-context.js';
import type { Source } from '../contracts/source.js';
import type { StreamContract } from '../contracts/stream-contract.js';
import type { Settings } from '../options/module-options.js';
import { policyFor, type RetentionRules } from '../options/retention-options.js';
import type { Runtime } from '../runtime.js';
import { TransportEngine } from './transport-engine.js';

/** One group's handler on one of a pattern's streams. */
export interface Route {
  readonly label: string;
  readonly stream: StreamContract;
  readonly group: string;
  /** Where neither `defaults` nor `overrides` sets one. */
  readonly concurrency: number;
  handle(payload: unknown, message: MessageContext, place: Place): unknown;
}

/** Where a route runs. */
export interface Place {
  readonly runtime: Runtime;
  readonly source: Source;
}

export function engineFor(routes: readonly Route[], settings: Settings): TransportEngine {
  const engine = new TransportEngine({
    ...settings,
    retention: withTrimming(settings.retention, routes),
  });
  const { runtime } = engine;
  const streams = routes.map((route) => {
    const place = { runtime, source: runtime.sourceOf(route.stream) };
    return {
      kind: 'stream',
      label: route.label,
      source: place.source,
      group: route.group,
      options: { concurrency: settings.defaults.concurrency ?? route.concurrency },
      call: (payload: unknown, message?: unknown) =>
        route.handle(payload, message as MessageContext, place),
    } as const;
  });
  engine.register({ streams, broadcasts: [] });
  return engine;
}

/**
 * A stream with no limit of the app's keeps no finished entry. It is `maxLength`, since `maxAge`
 * would also remove the events that wait for a stream's first group.
 */
function withTrimming(rules: RetentionRules, routes: readonly Route[]): RetentionRules {
  const all = new Map(rules);
  for (const { stream } of routes) {
    const policy = policyFor(rules, stream.name);
    if (policy?.maxAge === undefined) all.set(stream.name, { maxLength: 0, ...policy });
  }
  return all;
}
