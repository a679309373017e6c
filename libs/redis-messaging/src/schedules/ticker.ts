import { Periodic } from '../async/periodic.js';
import { type Recurrence, ticksOf } from '../options/recurrence.js';
import type { Runtime } from '../runtime.js';
import { encodeEntry } from '../wire/entry.js';
import { repeatField, type StreamKeys } from '../wire/keys.js';
import { type Declaration, DECLARE_REPEAT } from './scripts/declare-repeat.js';
import { TICK_ALONE } from './scripts/tick.js';

/** How soon a process learns of the recurrence that a later boot has stored. */
const POLL_PERIOD = 3000;
/** How often a process renews the lease on its recurrence, at least. */
const RENEWALS_PER_LEASE = 5;
/** A tick that is held back is tried again within these, less often as it grows late. */
const SHORTEST_HOLD = 20;
const LONGEST_HOLD = 1000;
/** The stream has one repeat, so its schedule id is fixed. */
const ID = 'tick';

/**
 * Makes the ticks of one `@Repeat`. It has no row in the schedule index, where processes that don't
 * declare it would find it.
 */
export class Ticker {
  /** The skew that the testing module is moving to. The ticks until then become one. */
  leapTo = 0;
  private hasDeclared = false;
  private readonly upkeep: Periodic;

  constructor(
    private readonly runtime: Runtime,
    private readonly keys: StreamKeys,
    private readonly name: string,
    private readonly recurrence: Recurrence,
  ) {
    this.upkeep = new Periodic(
      Math.min(POLL_PERIOD, runtime.settings.lease / RENEWALS_PER_LEASE),
      async () => (await this.tick()).lookIn,
      (error) => runtime.reportError(`making the ticks of "${name}"`, error),
    );
  }

  start(): void {
    this.upkeep.start();
  }

  stop(): void {
    this.upkeep.stop();
  }

  /** Makes the tick that is due, if any. Resolves to the ms until the next, and until the next look. */
  async tick(): Promise<{ nextIn: number; lookIn: number }> {
    const { skew } = this.runtime;
    const [recurrence, after, now, heldFor] = await this.declare(skew);
    const { due, next } = ticksOf(
      JSON.parse(recurrence) as Recurrence,
      after,
      now,
      this.leapTo - skew,
    );
    const nextIn = next - now;
    if (due === undefined) return { nextIn, lookIn: Math.min(nextIn, heldFor ?? Infinity) };
    // The write has taken time, so the next look reads the clock again.
    if (await this.add(recurrence, due)) return { nextIn, lookIn: 0 };
    const hold = Math.min(Math.max((now - due) / 4, SHORTEST_HOLD), LONGEST_HOLD);
    return { nextIn, lookIn: hold };
  }

  private async declare(skew: number): Promise<Declaration> {
    const { server, settings } = this.runtime;
    const keys = [this.keys.scheduled];
    const args = [
      skew,
      ID,
      repeatField(this.name),
      JSON.stringify(this.recurrence),
      settings.lease,
    ];
    if (this.hasDeclared) return server.run(DECLARE_REPEAT, keys, [...args, 0]);
    const state = await server.write<Declaration>(DECLARE_REPEAT, keys, [...args, 1]);
    this.hasDeclared = true;
    return state;
  }

  private async add(recurrence: string, due: number): Promise<boolean> {
    const { keys, name } = this;
    const fields = encodeEntry({ payload: { dueAt: new Date(due) } }, {}, Infinity);
    const added = await this.runtime.server.run<number>(
      TICK_ALONE,
      [keys.stream, keys.scheduled, keys.suspended(name), keys.redriven(name)],
      [name, ID, recurrence, due, ...fields],
    );
    return added === 1;
  }
}
