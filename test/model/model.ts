import assert from 'node:assert/strict';

export const PRIORITIES = ['high', 'normal', 'low'] as const;

/** Where a run fails or gets through: a step, by its index, or the handler's own code. */
type Place = number | 'handler';

export const BREAKER = { minimumRuns: 1, failureRate: 0.001, openFor: '1h' } as const;

/** The handler's options, as one deploy has them. */
export interface Options {
  readonly ordered: false | true | { readonly onDeadLetter: 'hold' };
  readonly priorities: boolean;
  readonly fair: boolean | undefined;
  readonly perKey: { readonly concurrency: number } | undefined;
  readonly globalConcurrency: number | undefined;
  /** It opens at the first failure, and has a trial only when the test says so. */
  readonly breaker: false | typeof BREAKER;
  readonly concurrency: number;
  readonly retries: number;
  readonly backoff: 0 | '1h';
  readonly onExhausted: 'keep' | 'undo';
}

/** What stays the same for a whole case. */
export interface Setting {
  readonly isBatch: boolean;
  /** With a short lease, faults are recovered from. With a long one, no sweep can cover up a bug. */
  readonly hasShortLease: boolean;
}

/** A step with an undo, a step with none, or a wait for a signal. */
export type CallKind = 'undoable' | 'final' | 'wait';

export interface Draft {
  readonly key: string | undefined;
  readonly tenant: string | undefined;
  readonly priority: (typeof PRIORITIES)[number];
  readonly isJob: boolean;
  /** It counts only for a job. */
  readonly hasOwnId: boolean;
  /** What the handler calls for this message, in order. */
  readonly program: readonly CallKind[];
}

/** How a run goes on. With `'stay'` it waits for the next instruction. */
export type Ending =
  'stay' | 'return' | 'throw' | 'throw in step' | 'postpone' | 'give up' | 'cancel';

/** The handler makes the first `calls` calls of its program, and then ends as told. */
export interface Instruction {
  readonly calls: number;
  readonly ending: Ending;
}

type State = 'ready' | 'running' | 'delayed' | 'suspended' | 'dead' | 'finished';
type Reason = 'failed' | 'unrecoverable' | 'cancelled';

interface Call {
  readonly kind: CallKind;
  state: 'new' | 'begun' | 'done';
  /** How often it has been undone. Each generation has a key of its own. */
  generation: number;
  isSignalled: boolean;
  hasFailedUndo: boolean;
}

export class Message {
  state: State = 'ready';
  /** Redis shows a ready message in its last state, until a consumer has room for it. */
  dueFrom: 'delayed' | 'suspended' | undefined;
  readonly calls: Call[];
  /** How many of `calls` its runs have got to. */
  reached = 0;
  /** Whether a step with an undo has begun, even if it has been undone since. */
  hasHadUndo = false;
  failures = 0;
  /** Set while its steps are to be undone. */
  decision: { readonly reason: Reason; readonly passesAnyStep?: boolean } | undefined;
  reason: Reason | undefined;
  isCancelled = false;
  /** How its job has ended. */
  jobEnd: 'done' | 'failed' | 'cancelled' | undefined;
  /** Its place among the messages of its ordered key, if it has one. */
  place: number | undefined;
  /** Whether Redis has stored nothing about it beside its entry. */
  isUntouched = true;
  /** Whether it is known to wait in a queue, so that it must start in its turn. */
  isQueued = false;
  isReplay = false;
  hasLapsed = false;
  /** While it runs: the messages of its run, and what an open breaker needs to know. */
  batch: readonly number[] = [];
  isTrial = false;
  finishedSteps: Place[] = [];
  /** Each call of a step or an undo so far, as `<do or undo> <index of the call>.<generation>`. */
  readonly effects: string[] = [];

  constructor(
    readonly index: number,
    readonly draft: Draft,
  ) {
    this.calls = draft.program.map((kind) => ({
      kind,
      state: 'new',
      generation: 0,
      isSignalled: false,
      hasFailedUndo: false,
    }));
  }

  /** What `perKey` goes by. */
  get limitKey(): string | undefined {
    return this.draft.tenant ?? this.draft.key;
  }

  get isWaiting(): boolean {
    return this.state === 'ready' || this.state === 'delayed' || this.state === 'suspended';
  }

  /** The steps that have begun and have an undo, last first. */
  get undoable(): Call[] {
    return this.calls.filter(({ kind, state }) => kind === 'undoable' && state !== 'new').reverse();
  }

  /** Those of them that no finished step without an undo protects. */
  get plan(): Call[] {
    const barrier = this.calls.findLastIndex(
      ({ kind, state }) => kind === 'final' && state === 'done',
    );
    return this.undoable.filter(
      (call) => this.decision?.passesAnyStep || this.calls.indexOf(call) > barrier,
    );
  }

  get isPastReturn(): boolean {
    return this.plan.length < this.undoable.length;
  }

  get isCancelledReplay(): boolean {
    return this.isReplay && this.draft.isJob && this.jobEnd === 'cancelled';
  }

  /** Whether its run ends without a call of the handler. */
  get runsUnseen(): boolean {
    return this.isCancelledReplay || (this.decision !== undefined && this.plan.length === 0);
  }

  note(action: 'do' | 'undo', call: Call): void {
    this.effects.push(`${action} ${this.calls.indexOf(call)}.${call.generation}`);
  }
}

/**
 * What state each message of one group is in, by the rules of the docs. The system chooses which
 * ready message starts, and `start` checks that choice.
 */
export class Model {
  readonly messages: Message[] = [];
  /** `undefined` while no worker is up. */
  options: Options | undefined;
  breaker: 'closed' | 'open' | 'trial due' = 'closed';
  /** Where the breaker's last failure was, and how many trials have since succeeded elsewhere. */
  private failure = { place: 'handler' as Place, bypasses: 0 };
  private places = 0;
  private starts = 0;

  constructor(readonly setting: Setting) {}

  in(state: State): Message[] {
    return this.messages.filter((message) => message.state === state);
  }

  get hasFreeSlot(): boolean {
    const { concurrency = 0, globalConcurrency = Infinity } = this.options ?? {};
    const runs = new Set(this.in('running').map(({ batch }) => batch[0]));
    return runs.size < Math.min(concurrency, globalConcurrency);
  }

  /** Whether the worker may hold ready messages that it has no slot for. */
  get readsAhead(): boolean {
    const { options } = this;
    // A batch leaves out a second message of one key, which then waits in the worker.
    if (this.setting.isBatch && options?.ordered && options.globalConcurrency) return true;
    if (!options || options.perKey || options.globalConcurrency) return false;
    return options.concurrency <= this.messages.length;
  }

  add(draft: Draft): Message {
    const message = new Message(this.messages.length, draft);
    this.messages.push(message);
    this.lineUp(message);
    return message;
  }

  /** A message is ordered or not by the options under which it is first read. */
  boot(options: Options, unread: readonly number[]): void {
    this.options = options;
    if (!options.breaker) this.breaker = 'closed';
    for (const message of this.in('ready'))
      if (message.isUntouched && unread.includes(message.index)) this.lineUp(message);
  }

  stop(): void {
    this.release();
    this.options = undefined;
  }

  /** Every running message goes back to the group, at no cost. */
  release(): void {
    for (const message of this.in('running')) {
      this.noteRun(message, []);
      if (message.isCancelled && !message.decision) this.giveUp(message, 'cancelled', true);
      else this.makeReady(message);
    }
    this.forgetQueues();
  }

  /** After a fault, a message may have left its queue without starting. */
  forgetQueues(): void {
    for (const message of this.messages) message.isQueued = false;
  }

  /** Why the message must not start now, if there is a reason. */
  obstacleTo(message: Message, batch: readonly number[] = []): string | undefined {
    const { options } = this;
    if (message.state !== 'ready') return `it is ${message.state}`;
    if (!options) return 'no worker is up';
    if (this.isBlocked(message)) return 'an earlier message has its key';
    if (this.breaker === 'open' && !message.decision) return 'the breaker is open';
    const running = this.in('running');
    if (!this.hasFreeSlot && !running.some((other) => other.batch === batch))
      return 'no slot is free';
    const keySlots = options.perKey?.concurrency ?? Infinity;
    if (running.filter(({ limitKey }) => limitKey === message.limitKey).length >= keySlots)
      return 'its key has no free slot';
    return undefined;
  }

  start(
    message: Message,
    attempt = message.failures + 1,
    batch: readonly number[] = [message.index],
  ): void {
    const obstacle = this.obstacleTo(message, batch);
    assert(!obstacle, `#${message.index} has started, but ${obstacle}.`);
    const passed = this.messages.find((other) => this.goesBefore(other, message));
    assert(!passed, `#${message.index} has started before #${passed?.index}.`);
    assert.equal(attempt, message.failures + 1, `#${message.index} is at attempt ${attempt}.`);
    this.starts++;
    message.state = 'running';
    message.batch = batch;
    message.finishedSteps = [];
    message.isTrial = this.breaker === 'trial due' && !message.decision && !message.runsUnseen;
    if (message.isTrial) this.breaker = 'open';
    message.isQueued = false;
    if (message.isCancelledReplay) this.finish(message, 'cancelled');
    else if (message.runsUnseen) this.end(message, message.decision!.reason);
  }

  follow(message: Message, { calls, ending }: Instruction): void {
    if (message.decision) return this.undo(message, ending === 'throw');
    if (message.isCancelled) return this.giveUp(message, 'cancelled', true);
    for (const [index, call] of message.calls.slice(0, calls).entries()) {
      this.make(message, call, ending === 'throw in step' && index === calls - 1);
      if (message.state === 'suspended') return this.noteRun(message, message.finishedSteps);
    }
    if (ending === 'return') this.noteRun(message, [...message.finishedSteps, 'handler']);
    else if (ending.startsWith('throw'))
      this.noteFailure(message, ending === 'throw' ? 'handler' : calls - 1);
    if (ending === 'return') this.finish(message, 'done');
    else if (ending === 'postpone') this.delay(message);
    else if (ending === 'give up') this.giveUp(message, 'unrecoverable', true);
    else if (ending === 'cancel') this.giveUp(message, 'cancelled', true);
    else if (ending !== 'stay') this.fail(message);
  }

  signal(message: Message, index: number): void {
    const call = message.calls[index]!;
    call.isSignalled = true;
    if (message.state === 'suspended' && call.state === 'begun') this.hasten(message);
  }

  /** Ends the wait of a delayed or a suspended message. */
  hasten(message: Message): void {
    this.makeReady(message, message.state === 'delayed' ? 'delayed' : 'suspended');
  }

  /** Returns whether the cancel is accepted. */
  cancel(message: Message): boolean {
    if (message.state === 'dead' && !message.isReplay) {
      if (message.isCancelled || message.isPastReturn || message.plan.length === 0) return false;
      this.reopen(message, { reason: 'cancelled' });
      return true;
    }
    if (message.jobEnd || (message.isPastReturn && !message.isCancelled)) return false;
    message.isCancelled = true;
    if (message.isWaiting && !message.decision) this.giveUp(message, 'cancelled', true);
    return true;
  }

  /** Returns whether the message is skipped. */
  skip(message: Message, undo: boolean): boolean {
    if (!message.isWaiting || (undo && (message.decision || message.isPastReturn))) return false;
    if (undo) this.giveUp(message, 'cancelled', true);
    else this.finish(message, 'cancelled');
    return true;
  }

  redrive(message: Message): void {
    this.reopen(message, message.isCancelled ? message.decision : undefined);
  }

  discard(message: Message, undo: boolean): void {
    if (undo && message.undoable.length > 0)
      this.reopen(message, { reason: 'cancelled', passesAnyStep: true });
    else this.finish(message, 'failed');
  }

  /** Makes the message at `to` the next one, in a group that has read the first `read` messages. */
  move(to: number, read: number): void {
    for (const message of this.messages) {
      const { index, state } = message;
      if (index < to && state === 'ready' && message.isUntouched) this.finish(message, 'failed');
      else if (index >= to && index < read && state === 'finished') this.replay(message);
    }
  }

  isBlocked({ draft, place = 0 }: Message): boolean {
    return this.messages.some(
      (other) => other.draft.key === draft.key && (other.place ?? place) < place,
    );
  }

  /** The other members of a batch succeed, and so the run does. */
  private noteFailure({ isTrial, batch }: Message, place: Place): void {
    if (batch.length > 1 || !this.options!.breaker || !(isTrial || this.breaker === 'closed'))
      return;
    this.breaker = 'open';
    this.failure = { place, bypasses: 0 };
  }

  private noteRun({ isTrial }: Message, passed: readonly Place[]): void {
    if (!isTrial || this.breaker === 'closed') return;
    const { failure } = this;
    const closes =
      passed.includes(failure.place) || (passed.length > 0 && ++failure.bypasses >= 20);
    this.breaker = closes ? 'closed' : 'trial due';
  }

  /** Whether both could start, and the docs promise that `first` does so first. */
  private goesBefore(first: Message, second: Message): boolean {
    if (first.runsUnseen || second.runsUnseen || this.breaker !== 'closed') return false;
    if (!first.isQueued || this.obstacleTo(first)) return false;
    const [own, other] = [first, second].map(({ draft }) =>
      this.options!.priorities ? PRIORITIES.indexOf(draft.priority) : 0,
    );
    // A lower priority gets one start in 20.
    if (own !== other) return own! < other! && this.starts < 19;
    const isSameQueue = first.draft.key === second.draft.key && first.limitKey === second.limitKey;
    return second.isQueued && isSameQueue && first.index < second.index;
  }

  private lineUp(message: Message): void {
    const isOrdered = this.options?.ordered && message.draft.key !== undefined;
    message.place = isOrdered ? ++this.places : undefined;
  }

  private makeReady(message: Message, dueFrom?: Message['dueFrom']): void {
    message.state = 'ready';
    message.dueFrom = dueFrom;
    message.isQueued = false;
  }

  private make(message: Message, call: Call, throws: boolean): void {
    if (call.state === 'done') return;
    message.reached = Math.max(message.reached, message.calls.indexOf(call) + 1);
    message.isUntouched = false;
    message.hasHadUndo ||= call.kind === 'undoable';
    if (call.kind !== 'wait') message.note('do', call);
    call.state = (call.kind === 'wait' ? call.isSignalled : !throws) ? 'done' : 'begun';
    if (call.kind !== 'wait' && !throws) message.finishedSteps.push(message.calls.indexOf(call));
    if (call.kind === 'wait' && !call.isSignalled) {
      message.state = 'suspended';
      message.failures = 0;
    }
  }

  private undo(message: Message, throws: boolean): void {
    for (const call of message.plan) {
      message.note('undo', call);
      call.hasFailedUndo = throws;
      if (throws) return this.fail(message);
      call.state = 'new';
      call.generation++;
    }
    this.end(message, message.decision!.reason);
  }

  private delay(message: Message): void {
    message.state = 'delayed';
    message.isUntouched = false;
  }

  private fail(message: Message): void {
    const { retries, backoff, onExhausted } = this.options!;
    if (message.isTrial || ++message.failures <= retries) {
      this.delay(message);
      if (backoff === 0) this.hasten(message);
    } else if (message.decision) this.end(message, message.decision.reason);
    else this.giveUp(message, 'failed', onExhausted === 'undo');
  }

  private giveUp(message: Message, reason: Reason, undo: boolean): void {
    message.isCancelled ||= reason === 'cancelled';
    if (!undo || !message.hasHadUndo) return this.end(message, reason);
    message.decision = { reason };
    message.failures = 0;
    this.makeReady(message);
  }

  /** A cancelled message needs no dead letter, unless it has steps left to undo. */
  private end(message: Message, reason: Reason): void {
    const { isCancelled } = message;
    if (isCancelled && message.undoable.length === 0) return this.finish(message, 'cancelled');
    message.state = 'dead';
    message.reason = reason;
    message.isUntouched = false;
    message.jobEnd ??= isCancelled ? 'cancelled' : 'failed';
    if (typeof this.options?.ordered !== 'object') message.place = undefined;
  }

  private finish(message: Message, jobEnd: Message['jobEnd']): void {
    message.state = 'finished';
    message.place = undefined;
    message.jobEnd ??= jobEnd;
  }

  private reopen(message: Message, decision: Message['decision']): void {
    message.decision = decision;
    message.isCancelled = decision !== undefined;
    message.failures = 0;
    if (!message.isReplay) message.jobEnd = undefined;
    this.makeReady(message);
  }

  /** It starts afresh. Only its job's end, its signals and its steps' generations stay. */
  private replay(message: Message): void {
    for (const call of message.calls) call.state = 'new';
    message.reached = message.failures = 0;
    message.hasHadUndo = message.isCancelled = false;
    message.isUntouched = message.isReplay = true;
    message.decision = undefined;
    this.makeReady(message);
  }
}
