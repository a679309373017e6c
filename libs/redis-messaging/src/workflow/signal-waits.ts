import { types } from 'node:util';
import { andThen, type Eventually } from '../async/eventually.js';
import { validate } from '../contracts/schema.js';
import { oneSignal, type Signal, storedNameOf } from '../contracts/signal-contract.js';
import { invalidMessage, isOwnError, unrecoverable } from '../errors.js';
import { checkObject, invalidOption, listOf } from '../options/checks.js';
import { duration } from '../options/duration.js';
import { dueTime } from '../options/write-options.js';
import type { Wait } from '../store/run-writes.js';
import type { StreamKeys } from '../wire/keys.js';
import type { StepRecord } from '../wire/step-record.js';
import type { Checkpoint } from './checkpoint.js';
import type { Waits } from './waits.js';
import type { Workflow } from './workflow.js';

const REPAIR =
  'To correct it, send it again from the admin with "replace", and redrive the message.';

class WaitCall<T> implements Checkpoint<T> {
  readonly isWait = true;

  constructor(
    private readonly workflow: Workflow,
    private readonly waits: Waits,
    readonly name: string,
    private readonly wait: Omit<Wait, 'name'>,
    private readonly read: (step: StepRecord) => Eventually<T>,
  ) {}

  perform(): Promise<void> | undefined {
    return this.waits.until(this.name, this.wait);
  }

  present(step: StepRecord): Eventually<T> {
    this.workflow.writer.checkSize(this.name);
    return this.read(step);
  }
}

/** The checkpoints of `ctx.sleep`, `ctx.waitFor` and `ctx.waitForAny`. */
export class SignalWaits {
  /** Maps each error about an unreadable signal payload to the name of its wait. */
  private unreadable: Map<unknown, string> | undefined;

  /** The signals that this run has been handed, by their stored names. */
  private readonly received = new Set<string>();

  constructor(
    private readonly workflow: Workflow,
    private readonly waits: Waits,
    private readonly keys: StreamKeys,
  ) {}

  sleep(name: string, until: unknown): Checkpoint<void> {
    return this.checkpoint(
      name,
      { ...timeOfWait(until, 'ctx.sleep: the time'), signals: [] },
      () => undefined,
    );
  }

  waitFor(name: string, signal: unknown, options: unknown): Checkpoint<unknown> {
    const one = this.own(signal, 'ctx.waitFor: the signal');
    this.refuseRepeat(name, [one]);
    const stored = storedNameOf(one);
    const wait = { signals: [stored], ...deadlineIn(options, 'ctx.waitFor') };
    return this.checkpoint(name, wait, (payload) => {
      if (payload === undefined) return payload;
      this.received.add(stored);
      return this.read(name, one, payload);
    });
  }

  waitForAny(name: string, signals: unknown, options: unknown): Checkpoint<unknown> {
    const all = listOf((signal, where) => this.own(signal, where))(
      signals,
      'ctx.waitForAny: the signals',
    );
    if (all.length === 0) throw invalidOption('ctx.waitForAny needs at least one signal.');
    this.refuseRepeat(name, all);
    const wait = {
      ...deadlineIn(options, 'ctx.waitForAny'),
      signals: [...new Set(all.map(storedNameOf))],
      isAny: true,
    };
    return this.checkpoint(name, wait, (value) => {
      if (value === undefined) return value;
      const { name: winner, payload } = value as { name: string; payload: unknown };
      const [signal, namesake] = all.filter((each) => each.name === winner);
      // The outcome has the signal's name, and not its id.
      if (signal && !namesake) this.received.add(storedNameOf(signal));
      return andThen(signal ? this.read(name, signal, payload) : payload, (checked) => ({
        name: winner,
        payload: checked,
      }));
    });
  }

  /**
   * Names the waits that caused an error. A wait whose payload can't be read is the cause.
   * Otherwise timeouts are the cause, but only if the handler threw the error itself, and did not
   * get it from a step or a child. A timeout that was followed by a step counts only if the error
   * is the handler's decision to undo.
   */
  causesOf(chain: readonly unknown[], isDecision: boolean): string[] {
    const { workflow } = this;
    const unreadable = chain.flatMap((cause) => this.unreadable?.get(cause) ?? []);
    if (unreadable.length > 0) return unreadable;
    if (
      chain.some(
        (cause) =>
          workflow.path.isStepError(cause) || (isOwnError(cause) && cause.code !== 'UNRECOVERABLE'),
      )
    )
      return [];
    const steps = [...workflow.journal.steps.values()];
    const after = isDecision ? 0 : (steps.findLast(({ wait }) => !wait)?.beganAt ?? 0);
    const timedOut = steps.filter(
      ({ wait, endedAt = 0, value }) => wait?.canTimeOut && endedAt > after && value === undefined,
    );
    return timedOut.map(({ name }) => name);
  }

  private checkpoint<T>(
    name: string,
    wait: Omit<Wait, 'name'>,
    present: (value: unknown) => Eventually<T>,
  ): Checkpoint<T> {
    return new WaitCall(this.workflow, this.waits, name, wait, ({ value, damage }) => {
      if (!damage) return present(value);
      throw this.blame(
        name,
        invalidMessage(`The signal for "${name}" can't be read. ${damage} ${REPAIR}`),
      );
    });
  }

  /** A signal is set once, so a loop that waits for it in each round would never wait again. */
  private refuseRepeat(wait: string, signals: readonly Signal[]): void {
    if (this.received.size === 0 || this.workflow.journal.steps.has(wait)) return;
    const repeated = signals.find((signal) => this.received.has(storedNameOf(signal)));
    if (!repeated) return;
    throw invalidOption(
      `The wait "${wait}" is for the signal "${repeated.name}", which this message has already received, and would end at once. Put the round in the signal's id, as in .for(\`\${id}:\${round}\`).`,
    );
  }

  private read(wait: string, { name, id, schema }: Signal, payload: unknown): Eventually<unknown> {
    return validate(schema, payload, (problem) =>
      this.blame(
        wait,
        unrecoverable(`The signal "${name}" for "${id}" can't be read. ${problem} ${REPAIR}`),
      ),
    );
  }

  private blame(wait: string, error: Error): Error {
    (this.unreadable ??= new Map()).set(error, wait);
    return error;
  }

  /**
   * Checks that the signal belongs to this handler's stream. A signal is stored beside its stream,
   * so the scripts of another stream can't see it.
   */
  private own(value: unknown, where: string): Signal {
    const signal = oneSignal(value, where);
    if (this.workflow.host.sourceOf(signal.source).keys.stream === this.keys.stream) return signal;
    throw invalidOption(
      `${where} "${signal.name}" was defined for "${signal.source.name}", and this handler's messages are those of "${this.keys.name}". Give defineSignal the handler's own stream.`,
    );
  }
}

/** A date from a payload is ISO text. A number is a duration. */
function timeOfWait(value: unknown, where: string): Pick<Wait, 'deadline' | 'delay'> {
  const isDate = types.isDate(value) || (typeof value === 'string' && /^\s*\d{4}-/.test(value));
  if (isDate) return { deadline: dueTime(value, where) };
  if (typeof value !== 'number' || value < 1e12) return { delay: duration(value, where) };
  throw invalidOption(
    `${where} is ${value} ms, which is over 30 years. For an epoch time, give new Date(${value}).`,
  );
}

function deadlineIn(options: unknown, where: string): Pick<Wait, 'deadline' | 'delay'> {
  const { timeout } = checkObject({ timeout: timeOfWait }, options ?? {}, where);
  if (timeout) return timeout;
  throw invalidOption(
    `${where}: "timeout" is required, so that no message waits for ever, as in { timeout: '3d' }.`,
  );
}
