import { performance } from 'node:perf_hooks';
import { RedisMessagingError } from '../errors.js';
import { invalidOption } from '../options/checks.js';
import type { CheckedOverride } from '../options/module-options.js';
import { Readers } from '../redis/readers.js';
import { refuseEviction } from '../redis/server-check.js';
import type { Retention } from '../retention/retention.js';
import type { Runtime } from '../runtime.js';
import { GroupStore, UndecidedStartError } from '../store/group-store.js';
import { Consumer, type SharedParts } from './consumer.js';
import { Isolation } from './dispatch/isolation.js';
import { announcedTypesOf } from './event-types.js';
import type { DeclaredHandler, StreamHandlerDefinition } from './handler-definition.js';
import { covers, settingsOf } from './handler-settings.js';

/** A handler that `RedisStreams.consume` has started. */
export interface RunningHandler {
  /**
   * Lets running messages finish, as shutdown does, so the handler itself must not await it. The
   * group stays, with all of its work.
   */
  stop(): Promise<void>;
}

export interface Registration {
  readonly declared: DeclaredHandler;
  handler: StreamHandlerDefinition;
  group: GroupStore;
  /** Its group exists, or is left to the process that runs the handler. */
  isPrepared: boolean;
  /** Set while the handler runs in this process. */
  consumer?: Consumer;
}

/** Every stream handler of one app. */
export class Consumers {
  private readonly registered = new Map<string, Registration>();
  /** The registrations, by each Redis key that holds their messages. */
  private readonly byKey = new Map<string, Set<Registration>>();
  /** Set by the Nest module: puts its enhancers around a function that `consume` was given. */
  enhance: ((handler: DeclaredHandler) => DeclaredHandler['call']) | undefined;
  private readonly shared: SharedParts;
  /** The entries of `overrides` and `consume` that have matched a handler, which may have stopped since. */
  private readonly usedOptions = new Set<CheckedOverride | string>();
  private state: 'booting' | 'running' | 'stopped' = 'booting';

  constructor(
    private readonly runtime: Runtime,
    private readonly retention: Retention,
    newInvoker: SharedParts['newInvoker'],
  ) {
    this.shared = {
      readers: new Readers(runtime.server),
      isolation: new Isolation(),
      retention,
      newInvoker,
    };
  }

  get all(): readonly Registration[] {
    return [...this.registered.values()];
  }

  register(declared: DeclaredHandler): Registration {
    const { label, source, group } = declared;
    const duplicate = this.registered.get(idOf(declared))?.handler.label;
    if (duplicate !== undefined && declared.recurrence) {
      throw invalidOption(
        `${duplicate} and ${label} are both the repeat "${group}". Give each its own name. If they are one provider, list it in one module only.`,
      );
    }
    if (duplicate !== undefined) {
      throw invalidOption(
        `${duplicate} and ${label} both handle "${source.keys.name}" in the group "${group}", so each would get only some messages. Give each its own "group", or one of the stream's "types". If they are one provider, list it in one module only.`,
      );
    }
    this.refuseClash(declared);
    const registration = { ...this.define(declared), declared, isPrepared: false };
    this.registered.set(idOf(declared), registration);
    for (const key of keysOf(declared))
      this.byKey.set(key, (this.byKey.get(key) ?? new Set()).add(registration));
    this.pin(registration.handler);
    this.noteUsedOptions(registration.handler);
    return registration;
  }

  /** Registers a handler at run time. During the boot, it starts when the others do. */
  async add(declared: DeclaredHandler): Promise<RunningHandler> {
    if (this.state === 'stopped') {
      throw new RedisMessagingError('SHUTDOWN', `${declared.label}: the app is shutting down.`);
    }
    // Enhanced at the first message, since a provider's constructor may call this before `enhance`
    // is set.
    let enhanced: DeclaredHandler['call'] | undefined;
    const call: DeclaredHandler['call'] = (input, context) =>
      (enhanced ??= this.enhance?.(declared) ?? declared.call)(input, context);
    const [registration] = await this.addAll([{ ...declared, call }]);
    return { stop: () => this.remove(registration!) };
  }

  /** Registers several handlers at run time. If any is refused, none stays registered. */
  async addAll(handlers: readonly DeclaredHandler[]): Promise<Registration[]> {
    const added: Registration[] = [];
    try {
      for (const declared of handlers) added.push(this.register(declared));
      if (added.length > 0) await this.runtime.redis.try(() => this.createGroups(added));
    } catch (error) {
      await Promise.all(added.map((registration) => this.remove(registration)));
      throw error;
    }
    for (const registration of added) this.launch(registration);
    return added;
  }

  /**
   * Recomputes the settings of handlers that a provider's constructor registered before the
   * features' overrides were known.
   */
  applyOverrides(): void {
    for (const each of this.all) Object.assign(each, this.define(each.declared));
  }

  /** Warns of names in the options that match no handler, since those are likely typos. */
  warnOfUnusedOptions(): void {
    const { overrides, consume } = this.runtime.settings;
    // A feature may have brought its overrides after a handler was registered.
    for (const { handler } of this.all) this.noteUsedOptions(handler);
    const warn = (message: string): void => this.runtime.report({ type: 'warning', message });
    for (const override of [...this.runtime.features.overrides, ...overrides]) {
      if (this.usedOptions.has(override)) continue;
      const group = override.group === undefined ? '' : ` and the group "${override.group}"`;
      warn(
        `The entry in "overrides" for the stream "${override.stream}"${group} matches no handler yet.`,
      );
    }
    for (const name of typeof consume === 'boolean' ? [] : consume) {
      if (this.usedOptions.has(name)) continue;
      warn(`"consume" lists "${name}", but no handler has that group or queue yet.`);
    }
  }

  /** Makes every group, also those that run elsewhere, so that they miss nothing from now on. */
  async createGroups(registrations: readonly Registration[] = this.all): Promise<void> {
    if (registrations.length > 0) await refuseEviction(this.runtime.server);
    // A new group that skips the history would look to other new groups as if it had finished that
    // history. So groups with a `startFrom` are created last.
    const rank = ({ handler }: Registration): number =>
      Number(handler.settings.startFrom !== 'unset');
    for (const registration of registrations.toSorted((a, b) => rank(a) - rank(b))) {
      const siblings = this.under(registration.group.keys.stream).map(({ group }) => group.name);
      await this.createGroup(registration, siblings);
    }
    for (const { handler } of registrations) await this.warnOfUnknownGroup(handler);
  }

  start(): void {
    this.state = 'running';
    for (const registration of this.all) this.launch(registration);
  }

  async stop(deadline: number): Promise<void> {
    this.state = 'stopped';
    await Promise.all(this.all.map(async ({ consumer }) => consumer?.stop(deadline)));
  }

  private under(key: string): Registration[] {
    return [...(this.byKey.get(key) ?? [])];
  }

  private define(declared: DeclaredHandler): Pick<Registration, 'handler' | 'group'> {
    const { runtime } = this;
    const settings = settingsOf(declared, runtime);
    const { ordered, globalConcurrency, perKey } = settings;
    return {
      handler: { ...declared, instance: runtime.settings.instance, settings },
      group: new GroupStore(
        runtime,
        declared.source.keys,
        declared.group,
        {
          holdsKeys: ordered && ordered.holds,
          isFenced: Boolean(ordered || globalConcurrency || perKey?.concurrency),
        },
        settings.version,
      ),
    };
  }

  private noteUsedOptions(handler: StreamHandlerDefinition): void {
    const { features, settings } = this.runtime;
    for (const override of [...features.overrides, ...settings.overrides])
      if (covers(override, handler)) this.usedOptions.add(override);
    if (typeof settings.consume !== 'boolean' && settings.consume.includes(handler.group))
      this.usedOptions.add(handler.group);
  }

  /**
   * Refuses a name that is used for both a queue and a stream. Redis can't detect that at the first
   * boot, since neither key exists yet.
   */
  private refuseClash({ label, source: { keys } }: DeclaredHandler): void {
    for (const { handler } of [...this.under(keys.stream), ...this.under(keys.own)]) {
      const other = handler.source.keys;
      if (other.list !== keys.stream && other.stream !== keys.list) continue;
      throw invalidOption(
        `${handler.label} and ${label} use "${keys.name}" as both a queue and a stream. Rename one of them.`,
      );
    }
  }

  private async createGroup(
    registration: Registration,
    siblings: readonly string[],
  ): Promise<void> {
    const { handler, group } = registration;
    try {
      await group.create(handler.settings.startFrom, handler.label, siblings);
      await group.announceTypes(announcedTypesOf(handler), 'booting');
    } catch (error) {
      if (!(error instanceof UndecidedStartError) || this.runsHere(handler)) throw error;
      const message = `${error.message} This process doesn't run the handler, so it boots without making the group.`;
      this.runtime.report({ type: 'warning', message });
    }
    registration.isPrepared = true;
  }

  /** A dead-letter handler for a misspelt group would wait in silence for ever. */
  private async warnOfUnknownGroup({
    label,
    parent,
    group,
  }: StreamHandlerDefinition): Promise<void> {
    if (!parent || (await new GroupStore(this.runtime, parent, group).exists())) return;
    this.runtime.report({
      type: 'warning',
      message: `${label} waits for the dead letters of the group "${group}", but "${parent.name}" has no such group yet.`,
    });
  }

  private runsHere({ group }: StreamHandlerDefinition): boolean {
    const { consume } = this.runtime.settings;
    return typeof consume === 'boolean' ? consume : consume.includes(group);
  }

  private launch(registration: Registration): void {
    const { handler, group, isPrepared, consumer } = registration;
    if (this.state !== 'running' || !isPrepared || consumer || !this.runsHere(handler)) return;
    registration.consumer = new Consumer(this.runtime, handler, group, this.shared);
    registration.consumer.start();
  }

  private async remove(registration: Registration): Promise<void> {
    const { handler, consumer } = registration;
    await consumer?.stop(performance.now() + this.runtime.settings.shutdownTimeout);
    if (this.registered.get(idOf(handler)) !== registration) return;
    this.registered.delete(idOf(handler));
    for (const key of keysOf(handler)) {
      const others = this.byKey.get(key)!;
      if (others.delete(registration) && others.size === 0) this.byKey.delete(key);
    }
    this.pin(handler, false);
  }

  /** Dead letters have a limit of their own, so `*` in `retention` must not reach their stream. */
  private pin({ kind, source }: StreamHandlerDefinition, isPinned: boolean = true): void {
    if (kind !== 'dead-letter') this.retention.pin(source.keys, isPinned);
  }
}

function idOf({ source, group }: Omit<DeclaredHandler, 'options'>): string {
  return JSON.stringify([source.keys.stream, group]);
}

function keysOf({ source: { keys } }: Pick<DeclaredHandler, 'source'>): string[] {
  return keys.list ? [keys.stream, keys.list] : [keys.stream];
}
