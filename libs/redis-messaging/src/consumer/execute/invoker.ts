import { andThen, type Eventually } from '../../async/eventually.js';
import { validate } from '../../contracts/schema.js';
import { invalidMessage } from '../../errors.js';
import type { Delivery } from '../../store/delivery.js';
import type { RunTrace } from '../../telemetry-hooks.js';
import { readLetter } from '../../wire/dead-letter.js';
import { decodeEntry, type Envelope } from '../../wire/entry.js';
import { presentLetter } from '../../wire/presented-letter.js';
import type { StreamHandlerDefinition } from '../handler-definition.js';
import type { BatchMember } from './batch-member.js';
import { ACKNOWLEDGED, EXPIRED, type Outcome } from './outcome.js';
import { type ContextHost, RunContext } from './run-context.js';
import type { Run } from './run.js';

/** What an invoker needs from Redis. */
export interface InvokerHost extends ContextHost {
  /** Redis's clock, in epoch ms. */
  now(): number;
  isStillInStream(id: string): Promise<boolean>;
}

/** Turns a run's entries into a handler's arguments, and calls it. One that is skipped has succeeded. */
export class Invoker {
  constructor(
    private readonly handler: StreamHandlerDefinition,
    private readonly host: InvokerHost,
  ) {}

  invoke(run: Run): unknown {
    switch (this.handler.kind) {
      case 'batch':
        return this.invokeWithBatch(run);
      case 'dead-letter':
        return this.invokeWithLetter(run, run.deliveries[0]!);
      default:
        return this.invokeWithMessage(run, run.deliveries[0]!);
    }
  }

  /** The outcome of a message that the handler would not get. Throws where it can't be read. */
  screen(delivery: Delivery): Outcome | undefined {
    if (this.handler.kind === 'dead-letter') {
      return readLetter(delivery.fields).group === this.handler.group ? undefined : ACKNOWLEDGED;
    }
    delivery.envelope = this.open(delivery);
    return delivery.envelope ? undefined : EXPIRED;
  }

  private invokeWithMessage(run: Run, delivery: Delivery): unknown {
    const envelope = this.open(delivery);
    if (!envelope) return run.expire(delivery);
    const context = new RunContext(this.handler, this.host, run, delivery, envelope);
    if (!this.handler.source.contract.schema) return this.call(run, envelope.payload, context);
    return andThen(this.check(envelope), (payload) => this.call(run, payload, context));
  }

  private async invokeWithBatch(run: Run): Promise<unknown> {
    const members: BatchMember[] = [];
    for (const delivery of run.deliveries) {
      const fail = (error: unknown): void => run.failMember(delivery, error);
      try {
        const envelope = this.open(delivery);
        if (!envelope) {
          run.expire(delivery);
          continue;
        }
        const payload = this.handler.source.contract.schema
          ? await this.check(envelope)
          : envelope.payload;
        members.push({
          payload,
          ctx: new RunContext(this.handler, this.host, run, delivery, envelope),
          fail,
        });
      } catch (error) {
        fail(error);
      }
    }
    return members.length > 0 ? this.call(run, members) : undefined;
  }

  /** The stream holds every group's letters, and this one may have gone since it was read. */
  private async invokeWithLetter(run: Run, delivery: Delivery): Promise<unknown> {
    const { source, group } = this.handler;
    const [letter, envelope] = presentLetter(
      delivery.id,
      delivery.fields,
      source.contract,
      this.host.maxMessageBytes,
    );
    if (letter.group !== group || !(await this.host.isStillInStream(letter.id))) return undefined;
    return this.call(run, letter, new RunContext(this.handler, this.host, run, delivery, envelope));
  }

  /** The run may have been given up while its arguments were awaited. */
  private call(run: Run, input: unknown, context?: RunContext): unknown {
    if (run.abortedBy) throw run.abortedBy;
    return run.trace
      ? this.callTraced(run.trace, input, context)
      : this.handler.call(input, context);
  }

  /** Apart from `call`, so that an untraced run allocates nothing for the closure. */
  private callTraced(trace: RunTrace, input: unknown, context?: RunContext): unknown {
    return trace.call(() => this.handler.call(input, context));
  }

  /** `undefined` where the message has expired. One that is half done, or was redriven, never does. */
  private open(delivery: Delivery): Envelope | undefined {
    const envelope =
      delivery.envelope ??
      decodeEntry(delivery.fields, this.handler.source.contract, this.host.maxMessageBytes);
    const { expiresAt } = envelope;
    if (expiresAt === undefined || delivery.steps !== '' || delivery.isRedriven) return envelope;
    return this.host.now() > expiresAt ? undefined : envelope;
  }

  private check({ payload }: Envelope): Eventually<unknown> {
    return validate(this.handler.source.contract.schema, payload, invalidMessage);
  }
}
