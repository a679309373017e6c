import { devNull } from 'node:os';
import { Deferred, never } from '../../../libs/redis-messaging/src/async/deferred.js';
import { Executor } from '../../../libs/redis-messaging/src/consumer/execute/executor.js';
import type {
  Outcome,
  Suspension,
} from '../../../libs/redis-messaging/src/consumer/execute/outcome.js';
import type { StreamHandlerDefinition } from '../../../libs/redis-messaging/src/consumer/handler-definition.js';
import {
  oneSignal,
  storedNameOf,
} from '../../../libs/redis-messaging/src/contracts/signal-contract.js';
import { Cipher } from '../../../libs/redis-messaging/src/encryption/cipher.js';
import { Keyring } from '../../../libs/redis-messaging/src/encryption/keyring.js';
import { Engine } from '../../../libs/redis-messaging/src/engine.js';
import { UnrecoverableError } from '../../../libs/redis-messaging/src/errors.js';
import { HANDLER_DEFAULTS } from '../../../libs/redis-messaging/src/options/handler-options.js';
import { checkModuleOptions } from '../../../libs/redis-messaging/src/options/module-options.js';
import { Delivery } from '../../../libs/redis-messaging/src/store/delivery.js';
import { Denial } from '../../../libs/redis-messaging/src/store/denial.js';
import { asRead, encodeEntry } from '../../../libs/redis-messaging/src/wire/entry.js';
import { CANCELLATION } from '../../../libs/redis-messaging/src/wire/job.js';
import { Salts } from '../../../libs/redis-messaging/src/wire/salts.js';
import { errorOf, type WorkflowHost } from '../../../libs/redis-messaging/src/workflow/host.js';
import type { MessageContext } from '../../../libs/redis-messaging/src/workflow/message-context.js';
import { WorkflowInvoker } from '../../../libs/redis-messaging/src/workflow/workflow-invoker.js';
import { clock } from './clock.js';
import { Answered, Handler, Orders, type Path, type Services, STEP_TIMEOUT_MS } from './handler.js';
import { Referee } from './referee.js';
import type { ChildNode, Scenario, StepNode, Turn, WaitNode } from './scenarios.js';
import { isPastReturn, StoredMessage } from './stored-message.js';

const MAX_RUNS = 150;
const MAX_BYTES = 1_000_000;

/** It never connects. */
const { runtime } = new Engine({
  ...checkModuleOptions({ connection: { path: devNull } }),
  instance: '',
});

/** Plays one message from its first run to its end, through the real executor. */
export async function simulate(scenario: Scenario) {
  const life = new Life(scenario);
  const { referee, message } = life;
  await clock.run(() => life.play()).catch((error) => referee.check(false, String(error)));
  return { faults: referee.faults, log: referee.log, journals: message.history };
}

class Life {
  readonly referee: Referee;
  readonly message = new StoredMessage(() => this.cancelChildren());
  /** How to cancel each child that has been submitted, by its token. */
  readonly children = new Map<string, () => void>();
  /** Resolved when a suspended message is to look at its waits. */
  news = new Deferred<'due' | void>();
  private readonly counts = new Map<string, number>();
  private isNewCode = false;

  constructor(readonly scenario: Scenario) {
    this.referee = new Referee(scenario.change !== 'unguarded');
  }

  async play() {
    const { scenario, message, referee } = this;
    const repairs = [...scenario.repairs];
    for (let index = 0; index < MAX_RUNS; index++) {
      const turn = scenario.turns[index] ?? {};
      if (turn.deploys && scenario.change !== 'none') this.isNewCode = !this.isNewCode;
      referee.note(`run of the ${this.isNewCode ? 'new' : 'old'} code`);
      referee.runBegins(message.journal, message.isCancelled);
      const outcome = await new Process(this, turn, this.isNewCode).run();
      referee.runEnds(message.journal);
      await this.record(outcome, turn);
      while (message.state === 'letter' && repairs.length > 0) this.repair(repairs.shift()!);
      if (message.state === 'cancelled') referee.endsCancelled();
      if (message.state !== 'live') return;
    }
    referee.check(false, 'the message never ends');
  }

  /** How often this has been asked of `what` before. */
  count(what: string) {
    const count = this.counts.get(what) ?? 0;
    this.counts.set(what, count + 1);
    return count;
  }

  /** As `job.cancel()` does to a job that has not ended. */
  cancel() {
    const { message, referee } = this;
    if (!this.scenario.isJob || message.state !== 'live' || isPastReturn(message.lines)) return;
    referee.note('job.cancel()');
    referee.deciders.add('outside');
    message.isCancelled = true;
  }

  endChild(token: string, outcome: object) {
    this.message.add({ ended: token, at: clock.now, outcomes: [outcome] });
    this.news.resolve();
  }

  private async record(outcome: Outcome | 'crash', { isCancelledAfter }: Turn) {
    const { message, referee } = this;
    if (outcome === 'crash') return void (message.hasRun = true);
    const error = 'error' in outcome ? (outcome.error as Error) : undefined;
    referee.note(`${outcome.next} ${error?.message ?? ''}`);
    if (error) referee.fails(error);
    if (outcome.next === 'acknowledge') {
      referee.check(!message.journal.decision, 'a message was acknowledged after a decision');
      if (!message.isCancelDue) message.state = 'done';
    } else if (outcome.next === 'dead-letter' && !message.isCancelDue) {
      if (!message.journal.decision) this.noteDecision(error!, outcome.reason);
      message.giveUp(outcome);
    } else if (outcome.next === 'retry') {
      Object.assign(message, { failures: outcome.failures, hasRun: true });
    } else if (outcome.next === 'leave') {
      this.isNewCode = true;
    }
    if (isCancelledAfter) this.cancel();
    if (message.state !== 'live') return;
    if (message.isCancelDue)
      message.giveUp({ reason: 'cancelled', error: CANCELLATION, passes: 'none' });
    else if (outcome.next === 'suspend') await this.suspend(outcome);
    else if (outcome.next === 'retry') await clock.sleep(outcome.delay);
  }

  /** Goes by what the handler threw, and not by what the engine made of it. */
  private noteDecision({ message }: Error, reason: string) {
    const { deciders } = this.referee;
    if (/^(Given up|Declined)/.test(message)) deciders.add('handler');
    else if (/The child (declines|is cancelled)/.test(message)) deciders.add('outside');
    else if (reason === 'failed' && this.scenario.onExhausted === 'undo') {
      if (!/without reaching it/.test(message)) deciders.add('outside');
    }
  }

  private async suspend({ waits, lines = '', recheckIn = Infinity }: Suspension) {
    const { message } = this;
    // As in Redis, a message that is woken has a new history.
    message.failures = 0;
    message.add(lines);
    const recheckAt = clock.now + recheckIn;
    for (;;) {
      const due = Math.min(recheckAt, ...waits.map((wait) => message.endOf(wait)));
      if (due <= clock.now) return;
      const news = (this.news = new Deferred());
      if (due < Infinity) clock.setTimeout(() => news.resolve(), due - clock.now);
      if (await news.promise) return;
    }
  }

  private repair(repair: Scenario['repairs'][number]) {
    const { message, referee } = this;
    referee.note(repair);
    if (repair === 'redrive') {
      referee.redrives(message.journal, /\{"blamed":.*\n$/.test(message.lines));
      message.redrive();
      if (!message.journal.decision) referee.deciders.clear();
    } else if (message.isUnsettled) {
      if (repair === 'cancel' && (message.isCancelled || isPastReturn(message.lines))) return;
      referee.deciders.add(repair === 'cancel' ? 'outside' : 'person');
      message.undoLetter(repair === 'cancel' ? 'none' : 'all');
    }
  }

  private cancelChildren() {
    for (const { children } of this.message.journal.steps.values()) {
      if (!children || children.outcomes) continue;
      const token = children.set.children;
      const neverBegan = () => this.endChild(token, { reason: 'cancelled', error: CANCELLATION });
      if (!this.children.has(token)) this.children.set(token, neverBegan);
      clock.setTimeout(this.children.get(token)!, 3);
    }
  }
}

/** One run, with the Redis and the providers that it calls. */
class Process implements Services {
  private readonly executor: Executor;
  private readonly ended = new Deferred<Outcome | 'crash'>();
  private readonly expected = new Map<string, [ChildNode, Path]>();
  private points = 0;
  private isDead = false;
  private hasEnded = false;

  constructor(
    private readonly life: Life,
    private readonly turn: Turn,
    isNewCode: boolean,
  ) {
    const { program, change, setsVersion, retries, onExhausted } = life.scenario;
    const isGuarded = isNewCode && change === 'guarded';
    const version = isGuarded ? 2 : setsVersion ? 1 : undefined;
    const handler: StreamHandlerDefinition = {
      kind: 'stream',
      label: 'the handler',
      source: runtime.sourceOf(Orders),
      group: 'shop',
      instance: '',
      settings: { ...HANDLER_DEFAULTS, retries, onExhausted, version, backoff: () => 100 },
      call: (_payload, context) => {
        const ctx = context as MessageContext;
        const isNew = () => (isGuarded ? ctx.version >= 2 : isNewCode);
        return new Handler(ctx, this, isNew).run(program, turn.bugAt);
      },
    };
    this.executor = new Executor(handler, {
      newInvoker: (parts) => new WorkflowInvoker(handler, this.newHost(), parts),
      maxMessageBytes: MAX_BYTES,
      cipher: new Cipher(new Keyring(undefined), ''),
      abandonAfter: 0,
      telemetry: undefined,
      now: () => clock.now,
      warn: () => undefined,
      isStillInStream: async () => true,
      settle: ({ saves }, outcome) =>
        void Promise.resolve(this.isDead || saves?.idle()).then(() => this.ended.resolve(outcome)),
      ended: () => undefined,
      reportBadBackoff: this.ended.reject,
    });
  }

  get referee() {
    return this.isDead ? undefined : this.life.referee;
  }

  async run() {
    const { scenario, message } = this.life;
    const job = scenario.isJob ? { group: 'shop' } : undefined;
    const fields = asRead(encodeEntry({ payload: 1, job }, Orders, MAX_BYTES));
    const { failures, hasRun, lines: steps } = message;
    const delivery = Object.assign(Delivery.read('1-0', fields), {
      failures,
      hasRun,
      journal: steps,
    });
    this.executor.start([delivery], clock.now);
    const outcome = await this.ended.promise;
    // The outcome takes as long to reach Redis as any call that was made before it.
    await clock.sleep(1);
    this.hasEnded = true;
    this.executor.stop();
    return outcome;
  }

  async act(step: StepNode, key: string, path: Path, isInner: boolean) {
    const { name, ms, fates, undoFailures, inner } = step;
    await this.point();
    const hasUndo = undoFailures !== undefined;
    const attempt = this.life.referee.attempt({
      name,
      key,
      path,
      hasUndo,
      isInner,
      isChild: false,
    });
    const fate = fates[this.life.count(name)] ?? 'works';
    attempt.hasActed = fate !== 'throws' && fate !== 'declines';
    // A step may end before its provider answers: it times out, or the step inside it throws.
    attempt.hasThrown = inner !== undefined;
    attempt.hasAnswered = attempt.hasThrown || (fate === 'slow' && step.hasTimeout === true);
    await clock.sleep(fate === 'slow' ? STEP_TIMEOUT_MS + 300 : ms);
    await this.point();
    attempt.hasAnswered = true;
    attempt.hasThrown ||= fate !== 'works' && fate !== 'slow';
    if (fate === 'works' || fate === 'slow') return `${name} ${key}`;
    throw fate === 'declines'
      ? new UnrecoverableError(`Declined: ${name}.`)
      : Object.assign(new Error(`Down: ${name}.`), { code: 'DOWN' });
  }

  async undo({ name, undoFailures }: StepNode | ChildNode, key: string) {
    await this.point();
    this.life.referee.undoBegins(name, key);
    if (this.life.count(`undo ${name}`) < undoFailures!) throw new Error(`No undo: ${name}.`);
    this.life.referee.undoEnds(name, key);
    await clock.sleep(5);
    await this.point();
  }

  read({ ms }: { ms: number[] }) {
    return clock.sleep(ms[this.life.count('read') % ms.length]!);
  }

  expectChild(child: ChildNode, path: Path) {
    this.expected.set(child.name, [child, path]);
  }

  expectSignal({ name, signalAt }: WaitNode) {
    const signal = storedNameOf(oneSignal(Answered.for(name), 'the signal'));
    this.life.message.signals.set(signal, signalAt!);
  }

  /** A moment at which the run can be cut off. It never settles once the process is dead. */
  private point() {
    const { cut } = this.turn;
    if (cut?.at === this.points++ && !this.hasEnded) {
      this.life.referee.note(cut.by);
      if (cut.by === 'cancel') this.life.cancel();
      else {
        this.isDead = true;
        if (cut.by === 'crash') this.ended.resolve('crash');
        this.executor.stop();
        // An outcome that was waiting for its last lines is lost with them.
        clock.setImmediate(() => this.ended.resolve('crash'));
      }
    }
    return this.isDead ? never() : undefined;
  }

  /** A round trip to Redis. What a process has sent arrives, even if it then dies. */
  private async call<T>(script: () => T) {
    await this.point();
    await clock.sleep(1);
    const reply = script();
    await clock.sleep(1);
    await this.point();
    return reply;
  }

  private fenced<T>(script: () => T, yieldsToCancel = true) {
    return this.call(() => {
      if (this.hasEnded) return Denial.LOST;
      return yieldsToCancel && this.life.message.isCancelDue ? Denial.CANCELLED : script();
    });
  }

  private newHost(): WorkflowHost {
    const { life } = this;
    const { message } = life;
    return {
      maxMessageBytes: MAX_BYTES,
      sourceOf: (contract) => runtime.sourceOf(contract),
      whenLeasesRenewed: () => undefined,
      saltsFor: () => Salts.NONE,
      saveLines: (delivery, lines) => {
        if (!this.isDead) return this.call(() => message.add(lines));
        // A process that shuts down sends its last lines with its outcomes.
        if (this.turn.cut!.by === 'shutdown' && !this.hasEnded) message.add(lines);
        return never();
      },
      writeJournal: (_delivery, write) =>
        this.fenced(() => message.write(write), write.kind !== 'threw'),
      checkWaits: async (_delivery, waits, notes) => {
        const lines = await this.fenced(() => message.checkWaits(waits, notes));
        return typeof lines === 'string' ? lines : errorOf(lines);
      },
      updateJob: () => this.fenced(() => 0 as const),
      wakeEarly: (_delivery, line) =>
        void this.call(() => undefined).then(() => {
          message.add(line);
          life.news.resolve('due');
        }),
      backoffAfter: (backoff, attempt, error) => backoff(attempt, error),
      reportRetry: () => undefined,
      draftChildren: async () => [],
      submitChildren: (_delivery, _signal, { set }) =>
        this.call(() => this.submit(set.name, set.children)).then(() => true),
      lockChildren: () => this.call(() => true),
      lockFailedChildren: () => this.call(() => true),
      retireChildren: () => this.call(() => true),
    };
  }

  private submit(name: string, token: string) {
    const { life } = this;
    if (life.children.has(token)) return;
    const [{ ms, fates, undoFailures }, path] = this.expected.get(name)!;
    const [key, hasUndo] = [token.split('.')[0]!, undoFailures !== undefined];
    const attempt = life.referee.attempt({
      name,
      key,
      path,
      hasUndo,
      isInner: false,
      isChild: true,
    });
    const end = (fate: string) => {
      if (attempt.hasAnswered) return;
      attempt.hasAnswered = true;
      attempt.hasActed = fate === 'works';
      const error = { name: 'Error', message: `The child ${fate}.` };
      const outcome = {
        works: { result: key },
        fails: { reason: 'failed', error, isKept: true },
        declines: { reason: 'unrecoverable', error },
      }[fate] ?? { reason: 'cancelled', error };
      life.endChild(token, { id: '2-0', ...outcome });
    };
    life.children.set(token, () => end('is cancelled'));
    const fate = fates[life.count(name)] ?? 'works';
    clock.setTimeout(() => end(fate), ms);
  }
}
