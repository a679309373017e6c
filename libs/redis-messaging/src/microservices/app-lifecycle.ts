import type { ModulesContainer } from '@nestjs/core';
import { after } from '../async/timers.js';
import type { Engine } from '../engine.js';
import { engineToken, instancesIn } from '../nest/instances.js';
import type { AppHooks } from '../nest/internals.js';

/** How long a server with no `bootTimeout` waits for its app before it warns. */
const BOOT_WARNING_MS = 10_000;

const lifecycles = new WeakMap<ModulesContainer, AppLifecycle>();
const appsByServer = new WeakMap<object, AppLifecycle>();

/** An HTTP app and its microservices share their modules, and so their lifecycle. */
export function lifecycleOf(modules: ModulesContainer): AppLifecycle {
  if (!lifecycles.has(modules)) lifecycles.set(modules, new AppLifecycle(modules));
  return lifecycles.get(modules)!;
}

/** The app that has given this server its handlers. A server that is used without Nest has none. */
export function appOf(server: object): AppLifecycle | undefined {
  return appsByServer.get(server);
}

/** Runs the handlers of an app's servers after its boot hooks and before its destroy hooks. */
export class AppLifecycle implements AppHooks {
  private phase: 'booting' | 'running' | 'stopped' = 'booting';
  private readonly engines = new Set<Engine>();

  constructor(private readonly modules: ModulesContainer) {}

  addServer(server: object): void {
    appsByServer.set(server, this);
  }

  /** Never waits for the boot, since an app may only begin it once its servers listen. */
  async add(engine: Engine): Promise<void> {
    if (this.phase === 'stopped') {
      return warn(engine, 'the app has begun to shut down. To listen again, create a new app.');
    }
    this.engines.add(engine);
    engine.runtime.ended.onOpen(() => this.engines.delete(engine));
    if (this.phase === 'running') await engine.start();
    else this.warnIfBootIsLate(engine);
  }

  /** Nest 11 runs the boot hooks up to three times. */
  async start(): Promise<void> {
    if (this.phase !== 'booting') return;
    this.phase = 'running';
    await Promise.all(Array.from(this.engines, (engine) => engine.start()));
  }

  /** The module's handlers stop at the same time, so that the two `shutdownTimeout`s don't add up. */
  async stop(): Promise<void> {
    this.phase = 'stopped';
    if (this.engines.size === 0) return;
    const ofModules = instancesIn(this.modules.values()).map(
      ([name, module]) => module.getProviderByKey<Engine>(engineToken(name)).instance,
    );
    await Promise.all([...this.engines, ...ofModules].map((engine) => engine.stopConsuming()));
  }

  private warnIfBootIsLate(engine: Engine): void {
    after(engine.runtime.settings.bootTimeout || BOOT_WARNING_MS, () => {
      if (this.phase !== 'booting' || !this.engines.has(engine)) return;
      warn(
        engine,
        "the app's boot hooks have not finished. Its messages wait in Redis. If the app never calls app.listen(), call app.init().",
      );
    }).unref();
  }
}

function warn({ runtime }: Engine, reason: string): void {
  runtime.report({
    type: 'warning',
    message: `RedisStreamsServer has started no handler, because ${reason}`,
  });
}
