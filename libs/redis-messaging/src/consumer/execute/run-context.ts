import { types } from 'node:util';
import { AsyncContext } from '../../async/context.js';
import { UnrecoverableError } from '../../errors.js';
import { invalidOption, literal } from '../../options/checks.js';
import type { Delivery } from '../../store/delivery.js';
import type { Envelope, Headers } from '../../wire/entry.js';
import { timeOf } from '../../wire/ids.js';
import type { StreamHandlerDefinition } from '../handler-definition.js';
import type { JobRuns } from './job-runs.js';
import { MessageContext } from './message-context.js';
import type { RunHost } from './run-host.js';
import type { Run } from './run.js';
import { asUnrecoverable, type Checkpoint, Checkpoints } from './steps/checkpoints.js';
import { Children } from './steps/children.js';
import { SignalWaits } from './steps/signal-waits.js';
import { isInsideStep, repeatedStepKey } from './steps/step-scope.js';
import { Step } from './steps/step.js';
import { Waits } from './steps/waits.js';

/** What the contexts of one handler share. */
export interface ContextParts {
  readonly handler: StreamHandlerDefinition;
  readonly host: RunHost;
  readonly jobs: JobRuns;
  /** Ends a run whose handler will never return. */
  readonly endRun: (run: Run) => void;
}

/** What this package's other parts need of a context, which may come from its other build, ESM or CommonJS. */
export interface ContextHooks {
  /** What tells this work from all other: the stream's key, the group, the id, and any step that was undone before. */
  scope(): readonly string[];
  /** Runs an action that must not wait, and that no suspension may cut short. */
  uninterrupted<T>(action: () => T): Promise<Awaited<T>>;
  /** Settles as the handler's call does, or resolves to `'halted'` where that never will. */
  supervise(call: Promise<void>): Promise<void | 'halted'>;
  /** Has the log lines about this message written in the caller's async context. */
  logHere(): void;
}

const HOOKS: unique symbol = Symbol.for('nestjs-redis-messaging.hooks');

export function hooksOf(context: unknown): ContextHooks | undefined {
  return (context as RunContext | undefined)?.[HOOKS];
}

const MAX_CAUSES = 10;

interface Waiting {
  readonly signals: SignalWaits;
  readonly children: Children;
}

/** What a handler sees of its run. Its methods are getters, so that `{ step }` works as a handler's parameter. */
export class RunContext extends MessageContext {
  readonly id: string;
  readonly stream: string;
  readonly group: string;
  readonly attempt: number;
  readonly key: string | undefined;
  readonly type: string | undefined;
  readonly headers: Headers;
  readonly #parts: ContextParts;
  readonly #run: Run;
  readonly #delivery: Delivery;
  #knownCheckpoints: Checkpoints | undefined;
  #waiting: Waiting | undefined;

  constructor(
    parts: ContextParts,
    run: Run,
    delivery: Delivery,
    envelope: Envelope,
    checkpoints?: Checkpoints,
  ) {
    super();
    this.id = delivery.id;
    this.stream = parts.handler.source.keys.name;
    this.group = parts.handler.group;
    this.attempt = delivery.failures + 1;
    this.key = envelope.key;
    this.type = envelope.type;
    this.headers = envelope.headers ?? {};
    this.#parts = parts;
    this.#run = run;
    this.#delivery = delivery;
    this.#knownCheckpoints = checkpoints;
  }

  get timestamp(): Date {
    return timeOf(this.id);
  }

  get signal(): AbortSignal {
    return this.#run.signal;
  }

  get step(): MessageContext['step'] {
    return ((name: unknown, action: unknown, options: unknown) => {
      if (this.#run.isHalted) return this.#run.goOnAfterHalt();
      try {
        const step = new Step(this.#checkpoints, name, action, options);
        if (step.undo) this.#refuseBatch(`The step "${step.name}" has an undo`);
        return this.#checkpoints.pass(step);
      } catch (error) {
        return Promise.reject(error);
      }
    }) as MessageContext['step'];
  }

  get sleep(): MessageContext['sleep'] {
    return (name, until) =>
      this.#wait('ctx.sleep', name, ({ signals }) => signals.sleep(name, until));
  }

  get waitFor(): MessageContext['waitFor'] {
    return (name, signal, options) =>
      this.#wait('ctx.waitFor', name, ({ signals }) => signals.waitFor(name, signal, options));
  }

  get waitForAny(): MessageContext['waitForAny'] {
    return (name, all, options) =>
      this.#wait('ctx.waitForAny', name, ({ signals }) => signals.waitForAny(name, all, options));
  }

  get child(): MessageContext['child'] {
    return (name, stream, payload, options) =>
      this.#wait('ctx.child', name, ({ children }) => children.one(name, stream, payload, options));
  }

  get children(): MessageContext['children'] {
    return (name, stream, payloads, options) =>
      this.#wait('ctx.children', name, ({ children }) =>
        children.many(name, stream, payloads, options),
      );
  }

  get progress(): MessageContext['progress'] {
    return (value) => this.#parts.jobs.progress(this.#checkpoints, value);
  }

  get [HOOKS](): ContextHooks {
    return {
      scope: () => {
        const step = repeatedStepKey(this.#checkpoints);
        return step === undefined
          ? this.#checkpoints.writer.scope
          : [...this.#checkpoints.writer.scope, step];
      },
      uninterrupted: (action) => this.#checkpoints.uninterrupted(action),
      supervise: (call) => this.#run.supervise(call),
      logHere: () => void (this.#delivery.context = new AsyncContext()),
    };
  }

  get #checkpoints(): Checkpoints {
    return (this.#knownCheckpoints ??= new Checkpoints(
      this.#parts.host,
      this.#run,
      this.#delivery,
      this.#parts.handler,
    ));
  }

  #wait<T>(
    method: string,
    name: string,
    make: (waiting: Waiting) => Checkpoint<unknown>,
  ): Promise<T> {
    const outcome = this.#run.isHalted ? this.#run.goOnAfterHalt() : this.#pass(method, name, make);
    // A child may fail before the handler has come to await it, which must not end the process.
    outcome.catch(() => undefined);
    return outcome as Promise<T>;
  }

  async #pass(
    method: string,
    name: string,
    make: (waiting: Waiting) => Checkpoint<unknown>,
  ): Promise<unknown> {
    const checkpoints = this.#checkpoints;
    let checkpoint: Checkpoint<unknown>;
    try {
      const what = `${method}("${literal(name, `${method}: the name`)}") was called`;
      this.#refuseBatch(what);
      if (checkpoints.hasCodeRunning && isInsideStep()) {
        throw invalidOption(
          `${what} inside a step, an undo or inbox.once, which can't be suspended. Wait before it or after it.`,
        );
      }
      checkpoint = make((this.#waiting ??= this.#newWaiting()));
    } catch (error) {
      return asUnrecoverable(error);
    }
    return checkpoints.pass(checkpoint);
  }

  #newWaiting(): Waiting {
    const { handler, endRun } = this.#parts;
    const checkpoints = this.#checkpoints;
    const waits = new Waits(checkpoints, endRun);
    const signals = new SignalWaits(checkpoints, waits, handler.source.keys);
    const children = new Children(checkpoints, waits, handler);
    this.#run.blame = (error) => {
      const causes = causesOf(error, MAX_CAUSES);
      return [...signals.blame(causes), ...children.blame(causes)];
    };
    return { signals, children };
  }

  #refuseBatch(what: string): void {
    if (this.#parts.handler.kind !== 'batch') return;
    throw new UnrecoverableError(
      `${what} in a batch handler, whose messages can neither wait nor be undone. Use @StreamHandler.`,
    );
  }
}

/** An error, and those behind it. */
function causesOf(error: unknown, depth: number): unknown[] {
  if (!types.isNativeError(error) || depth === 0) return [error];
  const { cause, errors } = error as Partial<AggregateError>;
  return [
    error,
    ...(Array.isArray(errors) ? errors : []),
    ...(cause ? causesOf(cause, depth - 1) : []),
  ];
}
