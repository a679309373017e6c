import { chance } from '../../random.js';

export const STREAM = 'sagas';
export const DEAD_LETTERS = `{${STREAM}}:dlq`;
export const FULFILMENT = 'fulfilment';
export const WAREHOUSE = 'warehouse';
export const GENERATIONS = `{${STREAM}}:generations:${FULFILMENT}`;

export const PARTS = 'parts';
export const PART_LETTERS = `{${PARTS}}:dlq`;
export const PART_HOLDS = `${PART_LETTERS}-holds`;
export const PICKING = 'picking';
/** Slot 0 is the child of the step "box", and the others are the children of "items". */
export const SLOTS = [0, 1, 2, 3] as const;

/** Ledgers name a step, and a job's final state, by its index. */
export const STEPS = ['charge', 'box', 'items', 'label', 'ship'] as const;
export type StepName = (typeof STEPS)[number];
export const FINAL_STATES = ['done', 'failed', 'cancelled'] as const;

const SIGNALS = ['before', 'before', 'before', 'after', 'after', 'after', 'late', 'never'] as const;
const FLAWS = ['charge', 'box', 'items', 'ship', 'ship'] as const;
const UNDO_FLAWS = ['charge', 'charge', 'ship'] as const;

export interface Order {
  readonly message: number;
  /** When it is packed: before it is submitted, while it waits, after its dead letter, or never. */
  readonly signal: (typeof SIGNALS)[number];
  /** The step that fails, and the step whose undo fails. */
  readonly flaw: StepName | undefined;
  readonly undoFlaw: StepName | undefined;
  /** Whether its flaws end before it is redriven. */
  readonly canBeMended: boolean;
  /** Whether a call that fails has had its effect, as one that times out may. */
  readonly failsLate: boolean;
  /** Whether "ship" has an undo. */
  readonly isRecallable: boolean;
  readonly isRedriven: boolean;
  /** In ms. */
  readonly sleep: number;
  readonly cancelAfter: number | undefined;
}

export interface Part {
  readonly message: number;
  readonly slot: number;
  readonly order: Order;
}

export function orderOf(seed: number, message: number): Order {
  let topic = 100;
  const draw = (): number => chance(seed, message, topic++);
  const oneOf = <Item>(items: readonly Item[]): Item => items[Math.floor(draw() * items.length)]!;
  return {
    message,
    signal: oneOf(SIGNALS),
    flaw: draw() < 0.25 ? oneOf(FLAWS) : undefined,
    undoFlaw: draw() < 0.3 ? oneOf(UNDO_FLAWS) : undefined,
    canBeMended: draw() < 0.7,
    failsLate: draw() < 0.5,
    isRecallable: draw() < 0.3,
    isRedriven: draw() < 0.7,
    sleep: 1 + Math.floor(draw() * 200),
    cancelAfter: draw() < 0.2 ? Math.floor(draw() ** 2 * 2000) : undefined,
  };
}

export function isPackedInTime({ signal }: Order): boolean {
  return signal === 'before' || signal === 'after';
}

export function stepOf(slot: number): StepName {
  return slot === 0 ? 'box' : 'items';
}
