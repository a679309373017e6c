import { afterTick } from '../../async/timers.js';
import type { Delivery } from '../../store/delivery.js';
import { RECOVERY } from '../../wire/constants.generated.js';
import type { Isolation, IsolationMember } from './isolation.js';

/** Whether so many processes have died with a message that it may be the cause. */
export function isSuspect({ crashes }: Delivery): boolean {
  return crashes >= RECOVERY.CRASHES_BEFORE_MARKING;
}

/** Whether a process has died even while the message was marked as running. */
export function runsAlone({ crashes }: Delivery): boolean {
  return crashes > RECOVERY.CRASHES_BEFORE_MARKING;
}

/** What `Suspects` needs from Redis. */
export interface Marker {
  /**
   * Resolves to whether the message was marked. It is not marked if another consumer now holds it.
   */
  mark(delivery: Delivery, mark: 'started' | 'alone'): Promise<boolean>;
  /** Resolves once Redis has the outcome of every run that has ended. */
  flush(): Promise<void>;
}

/**
 * Starts the messages that may have killed a process, in a way that narrows down the cause of the
 * next crash. Each suspect is marked in Redis before it starts. At first only one suspect runs at a
 * time, beside all other work, and each suspect that survives raises that limit by one. If a
 * process dies while a suspect is marked, that suspect next runs alone.
 */
export class Suspects {
  private waiting: Delivery[] = [];
  private first: 'unmarked' | 'marking' | 'marked' = 'unmarked';
  /**
   * Whether the first suspect has its rate-limit permit. It gets the permit first, so that it never
   * waits for a permit while it is marked or holds the isolation.
   */
  private hasPermit = false;
  private running = 0;
  private survivors = 0;
  private isRunningAlone = false;

  constructor(
    private readonly isolation: Isolation,
    private readonly member: IsolationMember,
    private readonly marker: Marker,
  ) {}

  /** How many suspects have yet to start. Each reserves a slot. */
  get count(): number {
    return this.waiting.length;
  }

  add(delivery: Delivery): void {
    this.waiting.push(delivery);
  }

  /**
   * The suspect that may start now, which `shift` then takes. `permit` is called until it grants a
   * start.
   */
  peek(permit: () => boolean): Delivery | undefined {
    while (this.waiting[0]?.isLost && this.first !== 'marking') this.dropFirst();
    const [delivery] = this.waiting;
    if (!delivery || this.isRunningAlone) return undefined;
    if (this.first === 'unmarked' && this.hasTurn(delivery, permit)) void this.mark(delivery);
    return this.first === 'marked' ? delivery : undefined;
  }

  shift(): Delivery {
    const delivery = this.waiting.shift()!;
    this.first = 'unmarked';
    this.hasPermit = false;
    this.running++;
    this.isRunningAlone = runsAlone(delivery);
    return delivery;
  }

  noteEnd(): void {
    this.running--;
    this.survivors++;
    if (!this.isRunningAlone) return;
    // The mark stays until Redis has the outcome, so nothing else may start before then.
    void this.marker.flush().then(() => {
      this.isRunningAlone = false;
      this.isolation.exit(this.member);
    });
  }

  /** Removes and returns the suspects that have yet to start. */
  drain(): Delivery[] {
    const { waiting } = this;
    this.waiting = [];
    this.dropFirst();
    return waiting;
  }

  private hasTurn(delivery: Delivery, permit: () => boolean): boolean {
    if (runsAlone(delivery))
      return (this.hasPermit ||= permit()) && this.isolation.enter(this.member);
    return (
      !this.isolation.holder && this.running <= this.survivors && (this.hasPermit ||= permit())
    );
  }

  private async mark(delivery: Delivery): Promise<void> {
    this.first = 'marking';
    const isMarked = await this.marker.mark(delivery, runsAlone(delivery) ? 'alone' : 'started');
    if (this.waiting[0] !== delivery) return;
    if (isMarked) this.first = 'marked';
    else this.dropFirst();
    this.member.wake();
  }

  private dropFirst(): void {
    this.waiting.shift();
    this.first = 'unmarked';
    this.hasPermit = false;
    if (!this.isRunningAlone) afterTick(() => this.exitUnlessNeeded());
  }

  private exitUnlessNeeded(): void {
    const isNeeded = this.hasPermit && runsAlone(this.waiting[0]!);
    if (!this.isRunningAlone && !isNeeded) this.isolation.exit(this.member);
  }
}
