import { andThen, type Eventually } from '../../async/eventually.js';
import { checkPayload } from '../../contracts/source.js';
import { UnrecoverableError } from '../../errors.js';
import type { Delivery } from '../../store/delivery.js';
import type { RunTrace } from '../../telemetry-hooks.js';
import { readLetter } from '../../wire/dead-letter.js';
import { decodeEntry, type Envelope, inspectEntry } from '../../wire/entry.js';
import { deadlineOf } from '../../wire/job.js';
import { Journal } from '../../wire/journal.js';
import { presentLetter } from '../../wire/presented-letter.js';
import { outcomeOfOtherType } from '../event-types.js';
import type { StreamHandlerDefinition } from '../handler-definition.js';
import type { BatchMember } from './batch-member.js';
import { ACKNOWLEDGED, EXPIRED, type Outcome } from './outcome.js';
import { type ContextParts, RunContext } from './run-context.js';
import type { Run } from './run.js';
import { Checkpoints } from './steps/checkpoints.js';
import { Undoing } from './steps/undoing.js';

/** What an invoker needs from Redis, beside what its runs do. */
export interface InvokerHost {
  /** Redis's clock, in epoch ms. */
  now(): number;
  isStillInStream(id: string): Promise<boolean>;
  warn(message: string): void;
}

/** Turns a run's entries into a handler's arguments, and calls it. One that is skipped has succeeded. */
export class Invoker {
  private readonly handler: StreamHandlerDefinition;
  private readonly maxMessageBytes: number;
  private readonly hasTypes: boolean;
  private readonly hasSchema: boolean;
  private hasWarned = false;

  constructor(
    private readonly parts: ContextParts,
    private readonly host: InvokerHost,
  ) {
    this.handler = parts.handler;
    const { schema, schemas } = parts.handler.source.contract;
    this.hasTypes = schemas !== undefined;
    this.hasSchema = this.hasTypes || schema !== undefined;
    this.maxMessageBytes = parts.host.maxMessageBytes;
  }

  invoke(run: Run): unknown {
    if (this.handler.kind === 'batch') return this.invokeWithBatch(run);
    const delivery = run.deliveries[0]!;
    const other = this.otherType(delivery);
    if (other) return run.skip(delivery, other);
    if (Journal.isPlain(delivery.steps)) return this.invokeWithOne(run, delivery, undefined);
    const checkpoints = new Checkpoints(this.parts.host, run, delivery, this.handler);
    return checkpoints.journal.decision
      ? this.undo(checkpoints)
      : this.invokeWithOne(run, delivery, checkpoints);
  }

  /** The outcome of a message that the handler would not get. Throws where it can't be read. */
  screen(delivery: Delivery): Outcome | undefined {
    const other = this.otherType(delivery);
    if (other || !Journal.isPlain(delivery.steps)) return other;
    if (this.handler.kind === 'dead-letter') {
      return readLetter(delivery.fields).group === this.handler.group ? undefined : ACKNOWLEDGED;
    }
    delivery.envelope = this.open(delivery);
    return delivery.envelope ? undefined : EXPIRED;
  }

  private async undo(checkpoints: Checkpoints): Promise<void> {
    const { run, delivery } = checkpoints;
    const undoing = (run.undoing = new Undoing(checkpoints));
    if (this.handler.kind !== 'dead-letter') {
      this.noteJob(
        delivery,
        inspectEntry(delivery.fields, this.handler.source.contract, this.maxMessageBytes),
      );
    }
    let verdict: Outcome | undefined;
    try {
      verdict = await undoing.run(() => this.invokeWithOne(run, delivery, checkpoints));
    } finally {
      run.halt(verdict);
    }
  }

  private invokeWithOne(
    run: Run,
    delivery: Delivery,
    checkpoints: Checkpoints | undefined,
  ): unknown {
    if (this.handler.kind === 'dead-letter')
      return this.invokeWithLetter(run, delivery, checkpoints);
    const envelope = this.open(delivery);
    if (!envelope) return run.skip(delivery, EXPIRED);
    const context = new RunContext(this.parts, run, delivery, envelope, checkpoints);
    return delivery.job
      ? this.invokeWithJob(run, envelope, context)
      : this.checkAndCall(run, envelope, context);
  }

  private invokeWithJob(run: Run, envelope: Envelope, context: RunContext): Promise<void> {
    return this.parts.jobs.run(run, () => this.checkAndCall(run, envelope, context));
  }

  private checkAndCall(run: Run, envelope: Envelope, context: RunContext): unknown {
    if (!this.hasSchema) return this.call(run, envelope.payload, context);
    return andThen(this.check(envelope), (payload) => this.call(run, payload, context));
  }

  private async invokeWithBatch(run: Run): Promise<unknown> {
    const members = new Map<Delivery, BatchMember>();
    for (const delivery of run.deliveries) {
      const fail = (error: unknown): void => run.failMember(delivery, error);
      try {
        const other = this.otherType(delivery);
        if (other) {
          run.skip(delivery, other);
          continue;
        }
        if (!Journal.isPlain(delivery.steps)) {
          throw new UnrecoverableError(
            "The message has waited or has steps to undo, which a batch handler can't take over.",
          );
        }
        const envelope = this.open(delivery);
        if (!envelope) {
          run.skip(delivery, EXPIRED);
          continue;
        }
        const payload = this.hasSchema ? await this.check(envelope) : envelope.payload;
        members.set(delivery, {
          payload,
          ctx: new RunContext(this.parts, run, delivery, envelope),
          fail,
        });
      } catch (error) {
        fail(error);
      }
    }

    const call = (): unknown =>
      members.size > 0 ? this.call(run, [...members.values()]) : undefined;
    const starting = this.parts.jobs.startAll(run);
    if (!starting) return call();
    await starting;
    for (const delivery of run.skipped?.keys() ?? []) members.delete(delivery);
    return this.parts.jobs.watch(run, call);
  }

  /** The stream holds every group's letters, and this one may have gone since it was read. One that has waited goes on. */
  private async invokeWithLetter(
    run: Run,
    delivery: Delivery,
    checkpoints: Checkpoints | undefined,
  ): Promise<unknown> {
    const { source, group } = this.handler;
    const [letter, envelope] = presentLetter(
      delivery.id,
      delivery.fields,
      source.contract,
      this.maxMessageBytes,
    );
    if (letter.group !== group || !(checkpoints ?? (await this.host.isStillInStream(letter.id))))
      return undefined;
    return this.call(run, letter, new RunContext(this.parts, run, delivery, envelope, checkpoints));
  }

  /** The run may have been given up while its arguments were awaited. */
  private call(run: Run, input: unknown, context?: RunContext): unknown {
    run.throwIfAborted();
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
      decodeEntry(delivery.fields, this.handler.source.contract, this.maxMessageBytes);
    if (envelope.priority) this.notePriority();
    if (envelope.job) this.noteJob(delivery, envelope);
    const request = delivery.job?.request;
    const expiresAt = request ? deadlineOf(delivery.id, request) : envelope.expiresAt;
    if (expiresAt === undefined || delivery.steps !== '' || delivery.isRedriven) return envelope;
    return this.host.now() > expiresAt ? undefined : envelope;
  }

  private notePriority(): void {
    const { label, settings } = this.handler;
    if (this.hasWarned || settings.priorities !== undefined) return;
    this.hasWarned = true;
    this.host.warn(
      `${label} got a message with a priority, and runs messages in the order of the stream. Set "priorities: true" to go by priority, or "priorities: false" to end this warning.`,
    );
  }

  /** To any other group, a job is an ordinary message. */
  private noteJob(delivery: Delivery, { job }: Envelope): void {
    if (job?.group === this.handler.group) delivery.job = job;
  }

  private otherType(delivery: Delivery): Outcome | undefined {
    return this.hasTypes ? outcomeOfOtherType(this.handler, delivery) : undefined;
  }

  private check(envelope: Envelope): Eventually<unknown> {
    return checkPayload(this.handler.source, envelope);
  }
}
