import { WaitGroup } from '../../async/wait-group.js';
import { UnrecoverableError } from '../../errors.js';
import type { Delivery } from '../../store/delivery.js';
import type { Envelope, Headers } from '../../wire/entry.js';
import { timeOf } from '../../wire/ids.js';
import type { StreamHandlerDefinition } from '../handler-definition.js';
import { MessageContext } from './message-context.js';
import type { Run } from './run.js';
import { Steps, type Stored } from './steps.js';

/** What the contexts of one handler share. */
export interface ContextHost {
  readonly maxMessageBytes: number;
  saveStep(delivery: Delivery, line: string): Promise<void>;
}

const SCOPE: unique symbol = Symbol.for('nestjs-redis-messaging.scope');

/** What tells one message's work from all other: its stream's key, its group and its id. */
export function scopeOf(context: unknown): readonly string[] | undefined {
  return (context as RunContext | undefined)?.[SCOPE];
}

/** What a handler sees of its run. */
export class RunContext extends MessageContext {
  readonly id: string;
  readonly stream: string;
  readonly group: string;
  readonly attempt: number;
  readonly key: string | undefined;
  readonly headers: Headers;
  readonly #streamKey: string;
  readonly #host: ContextHost;
  readonly #run: Run;
  readonly #delivery: Delivery;
  #steps: Steps | undefined;

  constructor(
    { source, group }: StreamHandlerDefinition,
    host: ContextHost,
    run: Run,
    delivery: Delivery,
    envelope: Envelope,
  ) {
    super();
    this.id = delivery.id;
    this.stream = source.keys.name;
    this.#streamKey = source.keys.stream;
    this.group = group;
    this.attempt = delivery.failures + 1;
    this.key = envelope.key;
    this.headers = envelope.headers ?? {};
    this.#host = host;
    this.#run = run;
    this.#delivery = delivery;
  }

  get [SCOPE](): readonly string[] {
    return [this.#streamKey, this.group, this.id];
  }

  get timestamp(): Date {
    return timeOf(this.id);
  }

  get signal(): AbortSignal {
    return this.#run.signal;
  }

  /** A getter, so that `{ step }` works as a handler's parameter. */
  get step(): MessageContext['step'] {
    const steps = (this.#steps ??= new Steps({
      scope: this[SCOPE],
      earlier: this.#delivery.steps,
      maxBytes: this.#host.maxMessageBytes,
      checkRunning: () => {
        if (this.#run.abortedBy) throw this.#run.abortedBy;
        if (!this.#run.hasReturned) return;
        throw new UnrecoverableError(
          'ctx.step was called after its handler had finished. Await every step.',
        );
      },
      save: (line) => this.#host.saveStep(this.#delivery, line),
    }));
    return <T>(name: string, action: (key: string) => T | PromiseLike<T>) =>
      (this.#run.steps ??= new WaitGroup()).during(steps.run(name, action)) as Promise<Stored<T>>;
  }
}
