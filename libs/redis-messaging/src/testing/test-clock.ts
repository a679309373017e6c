import { scheduleIndexKey } from '../wire/keys.js';
import type { Inspector } from './inspector.js';
import { settle } from './settle.js';
import type { TestEngine } from './test-engine.js';

/** The clock of one test's schedules, retries and waits. It runs with Redis's, and can be moved ahead of it. */
export class TestClock {
  skew = 0;

  constructor(
    private readonly engines: readonly TestEngine[],
    private readonly inspector: Inspector,
    private readonly prefix: string,
  ) {}

  /** Unless `eachTick` is set, each repeat ticks only at the last of its times. */
  async advance(ms: number, timeout: number, eachTick: boolean): Promise<void> {
    const target = this.skew + ms;
    try {
      for (const engine of this.engines) engine.leapTo(eachTick ? 0 : target);
      await this.walkTo(target, timeout);
    } finally {
      for (const engine of this.engines) engine.leapTo(0);
    }
  }

  /** Goes from each due time to the next, and lets the apps finish what falls due there. */
  private async walkTo(target: number, timeout: number): Promise<void> {
    for (;;) {
      await settle(this.engines, this.inspector, timeout, 'due');
      if (this.skew === target) return;
      const dueIn = await this.inspector.nextDueIn(this.timerKeys(), this.skew);
      const ticksIn = await Promise.all(this.engines.map((engine) => engine.tick()));
      await this.moveTo(Math.min(this.skew + Math.min(dueIn, ...ticksIn), target));
    }
  }

  private timerKeys(): string[] {
    return this.engines.flatMap(({ runtime, consumers }) => [
      scheduleIndexKey(runtime.settings.prefix),
      ...consumers.all.flatMap(({ group: { keys, name }, consumer }) =>
        consumer ? [keys.wakes(name), keys.retries(name)] : [],
      ),
    ]);
  }

  private async moveTo(skew: number): Promise<void> {
    await this.inspector.age(this.prefix, skew - this.skew);
    this.skew = skew;
    for (const engine of this.engines) engine.setSkew(skew);
  }
}
