import { type Declaration, declarationsOf } from './declarations.js';
import { type Call, callOf } from './enhancers/call.js';
import { isShared, type Provided } from './enhancers/scope.js';
import { SharedBindings } from './enhancers/shared.js';
import { takeInstance, unknownInstance } from './instances.js';
import type { Module } from './internals.js';
import { refuseHiddenHandlers } from './scoped-factories.js';

/** A decorated method of a provider or controller. */
export interface DiscoveredHandler extends Declaration {
  /** The class and the method, as in `Fulfillment.fulfill`. */
  readonly label: string;
  /** Calls the method through its enhancers, in its scope. */
  readonly call: Call;
}

/** Finds the handlers of one app. A provider that several modules hold belongs to one of them. */
export class Discovery {
  /** Every provider and controller that has handlers, by an object of its class. */
  private readonly hosts = new Map<object, Provided>();

  /** @param instance The one whose handlers it finds, of all the app's `instances`, where those are known. */
  constructor(
    private readonly instance: string,
    private readonly instances: readonly string[] | undefined,
    private readonly shared: SharedBindings,
  ) {}

  handlersIn(modules: readonly Module[]): DiscoveredHandler[] {
    const isAsked = new Set(modules);
    // A module is asked for again where its load has failed.
    for (const [metadataTarget, { module }] of this.hosts) {
      if (isAsked.has(module)) this.hosts.delete(metadataTarget);
    }
    const provided = modules.flatMap((module) =>
      [...module.providers.values(), ...module.controllers.values()].map((wrapper) => ({
        module,
        wrapper,
      })),
    );
    const found = [...hostsAmong(provided)].filter(
      ([metadataTarget]) => !this.hosts.has(metadataTarget),
    );
    for (const [metadataTarget, host] of found) this.hosts.set(metadataTarget, host);
    refuseHiddenHandlers(provided, [...this.hosts.keys()]);
    return found.flatMap(([metadataTarget, host]) => this.handlersOf(metadataTarget, host));
  }

  private handlersOf(metadataTarget: object, host: Provided): DiscoveredHandler[] {
    return [...declarationsOf(metadataTarget)].flatMap(([method, declarations]) =>
      declarations.flatMap(({ kind, source, options: given }) => {
        const label = `${metadataTarget.constructor.name}.${String(method)}`;
        const [instance, options] = takeInstance(given, label);
        if (this.instances?.includes(instance) === false) throw unknownInstance(instance, label);
        if (instance !== this.instance) return [];
        const call = callOf({ host, shared: this.shared, metadataTarget, method, label, kind });
        return [{ kind, source, options, label, call }];
      }),
    );
  }
}

function hostsAmong(provided: readonly Provided[]): Map<object, Provided> {
  const hosts = new Map<object, Provided>();
  for (const host of provided) {
    const metadataTarget = host.wrapper.isAlias ? undefined : metadataTargetOf(host.wrapper);
    if (typeof metadataTarget !== 'object' || metadataTarget === null) continue;
    if (declarationsOf(metadataTarget).size === 0) continue;
    // A factory may return another provider. The module that made it has its enhancers.
    if (!hosts.has(metadataTarget) || !host.wrapper.isNotMetatype) hosts.set(metadataTarget, host);
  }
  return hosts;
}

/** A scoped provider has no instance at boot, so an empty object of its class stands in. */
function metadataTargetOf(wrapper: Provided['wrapper']): unknown {
  if (isShared(wrapper)) return wrapper.instance;
  const type = wrapper.isFactory ? wrapper.token : wrapper.metatype;
  return typeof type === 'function' && Object.create(type.prototype ?? null);
}
