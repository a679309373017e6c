import type { Runtime } from '../runtime.js';
import { type BroadcastDefinition, BroadcastListener } from './broadcast-listener.js';
import type { Subscriptions } from './subscriptions.js';

/** Every broadcast handler of one app. */
export class Broadcasts {
  private readonly waiting = new Set<BroadcastDefinition>();
  private readonly listeners = new Map<BroadcastDefinition, BroadcastListener>();
  private state: 'booting' | 'running' | 'stopped' = 'booting';

  constructor(
    private readonly runtime: Runtime,
    private readonly subscriptions: Subscriptions,
  ) {}

  /** Resolves once Redis delivers to them. During the boot they wait for `start`, and it resolves at once. */
  async add(handlers: readonly BroadcastDefinition[]): Promise<void> {
    if (this.state === 'running') await Promise.all(handlers.map((each) => this.listen(each)));
    else if (this.state === 'booting') for (const handler of handlers) this.waiting.add(handler);
  }

  async remove(handlers: readonly BroadcastDefinition[], deadline: number): Promise<void> {
    await Promise.all(
      handlers.map(async (handler) => {
        this.waiting.delete(handler);
        await this.listeners.get(handler)?.stop(deadline);
        this.listeners.delete(handler);
      }),
    );
  }

  start(): Promise<void> {
    const handlers = [...this.waiting];
    this.waiting.clear();
    this.state = 'running';
    return this.add(handlers);
  }

  /** Resolves once the handlers have finished with all that was published before the call. */
  async idle(): Promise<void> {
    await this.subscriptions.catchUp();
    await Promise.all([...this.listeners.values()].map((listener) => listener.idle()));
  }

  stop(deadline: number): Promise<void> {
    this.state = 'stopped';
    return this.remove([...this.listeners.keys()], deadline);
  }

  private listen(handler: BroadcastDefinition): Promise<void> {
    const listener = new BroadcastListener(this.runtime, this.subscriptions, handler);
    this.listeners.set(handler, listener);
    return listener.confirmed;
  }
}
