import type { Registration } from '../consumer/consumers.js';
import { scheduleIndexKey } from '../wire/keys.js';
import type { Inspector } from './inspector.js';
import { findOpenBreaker } from './open-breaker.js';
import { countRetries } from './retries.js';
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
      const retries = await Promise.all(
        this.running().map((each) => countRetries(this.engines, each)),
      );
      const ticksIn = await Promise.all(this.engines.map((engine) => engine.tick()));
      const breakers = await Promise.all(this.running().map(findOpenBreaker));
      const nextIn = Math.min(
        dueIn,
        ...retries.map((each) => each.dueIn),
        ...ticksIn,
        // A trial that is due has found no message.
        ...breakers.map((each) => each?.trialIn || Infinity),
      );
      await this.moveTo(Math.min(this.skew + nextIn, target));
    }
  }

  private running(): Registration[] {
    return this.engines
      .filter((engine) => !engine.hasEnded)
      .flatMap(({ consumers }) => consumers.all.filter(({ consumer }) => consumer));
  }

  private timerKeys(): string[] {
    return [
      ...this.engines.map(({ runtime }) => scheduleIndexKey(runtime.settings.prefix)),
      ...this.running().map(({ group }) => group.keys.timers(group.name)),
    ];
  }

  private async moveTo(skew: number): Promise<void> {
    await this.inspector.age(this.prefix, skew - this.skew);
    this.skew = skew;
    for (const engine of this.engines) engine.setSkew(skew);
  }
}
