import { chance } from '../../random.js';

export const STREAM = 'sagas';
export const DEAD_LETTERS = `{${STREAM}}:dlq`;
export const KEEPS = `${DEAD_LETTERS}-keeps`;
export const FULFILMENT = 'fulfilment';
export const WAREHOUSE = 'warehouse';
export const GENERATIONS = `{${STREAM}}:generations:${FULFILMENT}`;
export const LATE_LINES = `{${STREAM}}:late-lines:${FULFILMENT}`;

export const PARTS = 'parts';
export const PART_LETTERS = `{${PARTS}}:dlq`;
export const PART_HOLDS = `${PART_LETTERS}-holds`;
export const PICKING = 'picking';
/** Slot 0 is the child of the step "box", and the others are the children of "items". */
export const SLOTS = [0, 1, 2, 3] as const;

/** Ledgers name a step, an act and a job's final state by its index. */
export const STEPS = [
  'screen',
  'charge',
  'payment',
  'fallback',
  'reserve',
  'box',
  'items',
  'label',
  'ship',
] as const;
export type StepName = (typeof STEPS)[number];
export const ACTS = [
  'cancel',
  'skip',
  'redrive',
  'discard with undo',
  'discard without undo',
] as const;
export type Act = (typeof ACTS)[number];
export const FINAL_STATES = ['done', 'failed', 'cancelled'] as const;

/** The steps that take the buyer's money. */
export const CHARGES: readonly StepName[] = ['charge', 'payment', 'fallback'];

/** What a deploy does: it adds "screen", renames "charge" to "payment", or removes "reserve". */
export const CHANGES = ['add', 'rename', 'remove'] as const;
export type Change = (typeof CHANGES)[number];

/**
 * - `refuses`: it throws, and has done nothing.
 * - `declines`: the same, with an `UnrecoverableError`.
 * - `throws-late` and `times-out`: it has had its effect.
 */
export type Failure = 'refuses' | 'declines' | 'throws-late' | 'times-out';

interface Flaw {
  readonly step: StepName;
  readonly failure: Failure;
  /** Only the first attempt fails. */
  readonly isBrief: boolean;
}

/** A cancel or a skip, which comes `after` so many ms from the submit, or from the call to the carrier. */
interface Interruption {
  readonly act: 'cancel' | 'skip';
  readonly from: 'submit' | 'shipping';
  readonly after: number;
}

export interface Order {
  readonly message: number;
  /** When it is packed: before it is submitted, while it waits, after its dead letter, or never. */
  readonly signal: (typeof SIGNALS)[number];
  readonly flaw: Flaw | undefined;
  /** The step whose undo fails, and whether that has had its effect. */
  readonly undoFlaw: StepName | undefined;
  readonly undoFailsLate: boolean;
  /** Whether its flaws end with its first dead letter. */
  readonly canBeMended: boolean;
  /** Whether "ship" has an undo. */
  readonly isRecallable: boolean;
  /** Whether "charge" and "ship" have retries of their own. */
  readonly hasOwnRetries: boolean;
  /** Once those are spent, whether it turns to another payment provider, and whether it gives up on the carrier. */
  readonly hasFallback: boolean;
  readonly givesUp: boolean;
  /** Whether it pauses before it ships. */
  readonly lingers: boolean;
  /** What an unguarded deploy does to it. */
  readonly hazard: Change | 'bug';
  readonly interruption: Interruption | undefined;
  /** What an operator does about its first dead letter. */
  readonly remedy: Act | undefined;
  /** In ms. */
  readonly sleep: number;
}

export interface Part {
  readonly message: number;
  readonly slot: number;
  readonly order: Order;
}

const SIGNALS = [
  'before',
  'before',
  'before',
  'before',
  'after',
  'after',
  'after',
  'late',
  'never',
] as const;
const FLAWED_STEPS = ['charge', 'charge', 'box', 'items', 'ship', 'ship', 'ship', 'ship'] as const;
const FAILURES = ['refuses', 'declines', 'throws-late', 'times-out', 'times-out'] as const;
const UNDO_FLAWS = ['charge', 'charge', 'charge', 'ship'] as const;
const REMEDIES = [
  'redrive',
  'redrive',
  'redrive',
  'redrive',
  'redrive',
  'discard with undo',
  'discard with undo',
  'discard without undo',
  'discard without undo',
  'cancel',
  undefined,
] as const;

export function orderOf(seed: number, message: number): Order {
  let topic = 100;
  const draw = (): number => chance(seed, message, topic++);
  const oneOf = <Item>(items: readonly Item[]): Item => items[Math.floor(draw() * items.length)]!;
  const act = oneOf(['cancel', 'skip'] as const);
  const plain: Order = {
    message,
    signal: oneOf(SIGNALS),
    flaw: undefined,
    undoFlaw: draw() < 0.4 ? oneOf(UNDO_FLAWS) : undefined,
    undoFailsLate: draw() < 0.5,
    canBeMended: draw() < 0.7,
    isRecallable: draw() < 0.25,
    hasOwnRetries: draw() < 0.3,
    hasFallback: false,
    givesUp: false,
    lingers: false,
    hazard: oneOf([...CHANGES, 'bug'] as const),
    interruption:
      draw() < 0.25 ? { act, from: 'submit', after: Math.floor(draw() ** 2 * 1500) } : undefined,
    remedy: oneOf(REMEDIES),
    // The long ones are still asleep when a deploy is over.
    sleep: 1 + Math.floor(draw() * (draw() < 0.2 ? 2500 : 200)),
  };

  // These need too many things at once to be left to separate draws.
  const story = draw();
  const shipping = {
    ...plain,
    signal: 'before',
    isRecallable: false,
    hasOwnRetries: true,
    interruption: undefined,
  } as const;
  if (story < 0.12) {
    const interruption = { act, from: 'shipping', after: Math.floor(draw() * 150) } as const;
    return {
      ...shipping,
      interruption,
      flaw: { step: 'ship', failure: 'throws-late', isBrief: true },
    };
  }
  if (story < 0.18) {
    return {
      ...shipping,
      givesUp: true,
      flaw: { step: 'ship', failure: 'times-out', isBrief: false },
    };
  }
  if (story < 0.24) {
    return { ...plain, sleep: 2500, interruption: { act: 'skip', from: 'submit', after: 500 } };
  }
  if (story < 0.33) return { ...plain, hasOwnRetries: true, hasFallback: true };
  if (story < 0.67) return { ...plain, lingers: !plain.isRecallable };

  const flaw = { step: oneOf(FLAWED_STEPS), failure: oneOf(FAILURES), isBrief: draw() < 0.2 };
  // A handler that gives up after a throw says that the step did nothing.
  return { ...plain, flaw, givesUp: flaw.failure !== 'throws-late' && draw() < 0.5 };
}

export function isPackedInTime({ signal }: Order): boolean {
  return signal === 'before' || signal === 'after';
}

export function stepOf(slot: number): StepName {
  return slot === 0 ? 'box' : 'items';
}

/** The name that a step had before any deploy. */
export function firstNameOf(step: StepName): StepName {
  return step === 'payment' ? 'charge' : step;
}

export function jobKeyOf(id: string): string {
  return `{${STREAM}}:job:${id}`;
}
