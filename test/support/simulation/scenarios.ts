import fc from 'fast-check';

/** What a provider does with a call. A `slow` one acts, and answers after any timeout of its step. */
export type Fate = 'works' | 'throws' | 'acts and throws' | 'slow' | 'declines';
export type ChildFate = 'works' | 'fails' | 'declines' | 'is cancelled';

export interface StepNode {
  kind: 'step';
  name: string;
  ms: number;
  /** Of its first calls. Later ones work. */
  fates: Fate[];
  /** Set if it has an undo: how often that fails before it works. */
  undoFailures?: number;
  retries?: number;
  hasTimeout?: true;
  /** The handler calls it once more if it throws. */
  isLooped?: true;
  inner?: StepNode;
  /** It calls that step once its provider has answered. */
  isInnerLate?: true;
}

export interface WaitNode {
  kind: 'wait';
  name: string;
  ms: number;
  /** Unset for a sleep. Otherwise when its signal is sent. */
  signalAt?: number;
}

export interface ChildNode {
  kind: 'child';
  name: string;
  ms: number;
  fates: ChildFate[];
  undoFailures?: number;
}

export type Call = StepNode | WaitNode | ChildNode;

export type Node =
  | Call
  | { kind: 'try'; name: string; body: Node[]; fallback: Node[] }
  | { kind: 'unless signalled'; wait: WaitNode; body: Node[] }
  | { kind: 'race'; name: string; arms: { call: Call; next: Node[] }[] }
  | { kind: 'all' | 'allSettled'; branches: Node[][] }
  /** Work outside any step, which takes each of these times in turn. */
  | { kind: 'read'; ms: number[] }
  | { kind: 'cancel' | 'give up' }
  /** What the old code has here, and what the new code has. */
  | { kind: 'change'; before: Node[]; after: Node[] };

/** What happens around one run. A point is a moment just before or after a call to Redis or a provider. */
export interface Turn {
  /** It runs the other code: a deploy, or a rollback. */
  deploys?: true;
  /** The handler has a bug, and throws before this part of its program. */
  bugAt?: number;
  cut?: { at: number; by: 'crash' | 'shutdown' | 'cancel' };
  isCancelledAfter?: true;
}

export interface Scenario {
  program: Node[];
  /** `guarded` code has `version: 2`, and keeps the old steps for `ctx.version` 1. */
  change: 'none' | 'guarded' | 'unguarded';
  setsVersion: boolean;
  isJob: boolean;
  retries: number;
  onExhausted: 'keep' | 'undo';
  turns: Turn[];
  /** What an operator does with each dead letter. */
  repairs: ('redrive' | 'cancel' | 'undo all')[];
}

const sometimes = <T>(arbitrary: fc.Arbitrary<T>, oneIn: number) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, { arbitrary, weight: 1 });
const flag = (oneIn: number) => sometimes(fc.constant(true as const), oneIn);
const kind = <const Kind>(...kinds: Kind[]) => fc.constantFrom(...kinds);

/** `nameAll` makes these unique. */
const name = fc.constantFrom('', '', '"', '\\', '\\"', '\n{"begin":"', '","generation":0', 'é😀');
const undoFailures = fc.constantFrom(undefined, undefined, 0, 0, 0, 1, 3);

const plainStep = {
  kind: kind('step'),
  name,
  ms: fc.constantFrom(0, 10, 30, 400),
  fates: fc.oneof(
    fc.constant([]),
    fc.array(kind<Fate>('throws', 'throws', 'acts and throws', 'slow', 'declines'), {
      maxLength: 3,
    }),
  ),
  hasTimeout: flag(4),
};

const step = fc.record({
  ...plainStep,
  undoFailures,
  retries: sometimes(fc.nat(2), 4),
  isLooped: flag(8),
  inner: sometimes(fc.record(plainStep), 4),
  isInnerLate: flag(2),
});

const signalAt = fc.constantFrom(0, 20, 700, 3000, 1e9);
const sleep = { kind: kind('wait'), name, ms: fc.constantFrom(20, 500, 2000) };
const wait = fc.record({ ...sleep, signalAt: sometimes(signalAt, 2) });

const child = fc.record({
  kind: kind('child'),
  name,
  ms: fc.constantFrom(5, 600),
  fates: fc.array(kind<ChildFate>('fails', 'declines', 'is cancelled'), { maxLength: 1 }),
  undoFailures,
});

const call = fc.oneof(step, step, step, wait, wait, child);

const change = fc.record({
  kind: kind('change'),
  before: fc.array(call, { maxLength: 1 }),
  after: fc.array(call, { maxLength: 1 }),
});

function node(depth: number): fc.Arbitrary<unknown> {
  const leaf = fc.oneof(
    { arbitrary: call, weight: 14 },
    { arbitrary: change, weight: 3 },
    {
      arbitrary: fc.record({ kind: kind('read'), ms: fc.constantFrom([1], [50], [1, 50, 20]) }),
      weight: 2,
    },
    { arbitrary: fc.record({ kind: kind('cancel', 'give up') }), weight: 1 },
  );
  if (depth === 0) return leaf;
  const nodes = fc.array(node(depth - 1), { maxLength: 2 });
  const pair = <T>(each: fc.Arbitrary<T>) => fc.array(each, { minLength: 2, maxLength: 2 });
  return fc.oneof(
    { withCrossShrink: true },
    { arbitrary: leaf, weight: 6 },
    ...[
      fc.record({ kind: kind('try'), name, body: nodes, fallback: nodes }),
      fc.record({
        kind: kind('try'),
        name,
        body: fc.tuple(fc.record({ ...plainStep, undoFailures, fates: kind(['throws']) })),
        fallback: nodes,
      }),
      fc.record({
        kind: kind('unless signalled'),
        wait: fc.record({ ...sleep, signalAt }),
        body: nodes,
      }),
      fc.record({ kind: kind('race'), name, arms: pair(fc.record({ call, next: nodes })) }),
      fc.record({ kind: kind('all', 'allSettled'), branches: pair(nodes) }),
    ].map((arbitrary) => ({ arbitrary, weight: 1 })),
  );
}

/** Numbers the names, and drops what is unset, so that a counterexample reads well. */
function nameAll(scenario: unknown) {
  let count = 0;
  return JSON.parse(JSON.stringify(scenario), (key, value) =>
    key === 'name' ? `n${++count}${value}` : value,
  ) as Scenario;
}

const turn = fc.record({
  deploys: flag(3),
  bugAt: sometimes(fc.nat(5), 6),
  cut: sometimes(
    fc.record({ at: fc.nat(30), by: kind('crash', 'crash', 'shutdown', 'cancel') }),
    2,
  ),
  isCancelledAfter: flag(12),
});

export const scenarios = (...changes: Scenario['change'][]) =>
  fc
    .record({
      program: fc.array(node(2), { minLength: 1, maxLength: 6, size: 'max' }),
      change: kind(...changes),
      setsVersion: fc.boolean(),
      isJob: fc.boolean(),
      retries: fc.nat(2),
      onExhausted: kind('keep', 'keep', 'undo'),
      turns: fc.array(turn, { maxLength: 6, size: 'max' }),
      repairs: fc.array(kind('redrive', 'redrive', 'redrive', 'cancel', 'undo all'), {
        maxLength: 3,
      }),
    })
    .map(nameAll);
