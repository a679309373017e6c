import { andThen, type Eventually } from '../../async/eventually.js';
import { checkPayload } from '../../contracts/source.js';
import type { Cipher } from '../../encryption/cipher.js';
import { isCiphertext } from '../../encryption/ciphertext.js';
import { invalidMessage, ofOwnValue, ownCodeOf } from '../../errors.js';
import type { Delivery } from '../../store/delivery.js';
import type { RunTrace } from '../../telemetry-hooks.js';
import { readLetter } from '../../wire/dead-letter.js';
import { decodeEntry, type Envelope, inspectEntry } from '../../wire/entry.js';
import { valueIn } from '../../wire/fields.js';
import { deadlineOf } from '../../wire/job.js';
import { type DeadLetter, presentLetter } from '../../wire/presented-letter.js';
import { outcomeOfOtherType } from '../event-types.js';
import type { HandlerContext, StreamHandlerDefinition } from '../handler-definition.js';
import { ACKNOWLEDGED, EXPIRED, type Outcome } from './outcome.js';
import type { Run } from './run.js';

/** What `Inputs` needs from Redis. */
export interface InputsHost {
  readonly maxMessageBytes: number;
  readonly cipher: Cipher;
  /** Redis's clock, in epoch ms. */
  now(): number;
  isStillInStream(id: string): Promise<boolean>;
  warn(message: string): void;
}

/** Turns entries into a handler's first argument, and calls the handler with it. */
export class Inputs {
  private readonly hasTypes: boolean;
  private readonly hasSchema: boolean;
  private hasWarned = false;

  constructor(
    private readonly handler: StreamHandlerDefinition,
    private readonly host: InputsHost,
  ) {
    const { schema, schemas } = handler.source.contract;
    this.hasTypes = schemas !== undefined;
    this.hasSchema = this.hasTypes || schema !== undefined;
  }

  /** The outcome of a message whose type the handler has no method for. */
  otherType(delivery: Delivery): Outcome | undefined {
    return this.hasTypes ? outcomeOfOtherType(this.handler, delivery) : undefined;
  }

  /** Comes before anything reads the message's values or journal. Throws if they can't be decrypted. */
  decrypt(delivery: Delivery): void {
    try {
      if (this.handler.kind === 'dead-letter') this.decryptLetter(delivery);
      else this.decryptMessage(delivery);
    } catch (error) {
      throw ofOwnValue(error);
    }
  }

  /**
   * Decrypts a dead letter. Values that can't be decrypted are replaced with a note only if the
   * letter is another group's, or if those values may be why it was given up. Otherwise this
   * throws.
   */
  private decryptLetter(delivery: Delivery): void {
    const { cipher } = this.host;
    try {
      delivery.decrypt(cipher);
    } catch (error) {
      const letter = readLetter(cipher.lenient.decryptEntry(delivery.fields));
      const mayBeCause =
        letter.reason === 'invalid' &&
        (ownCodeOf(error) !== 'MISSING_KEY' || letter.error.name === 'MissingKeyError');
      if (letter.group === this.handler.group && !mayBeCause) throw error;
      delivery.decrypt(cipher, cipher.lenient);
    }
  }

  private decryptMessage(delivery: Delivery): void {
    const { settings } = this.handler;
    const by = settings.ordered && settings.ordered.by;
    if (by && by !== '_key' && isCiphertext(valueIn(delivery.fields, by) ?? '')) {
      throw invalidMessage(
        `The group is ordered by "${by}", which is encrypted in this entry. Give its sender's contract "encrypt: false", or order by its "key".`,
      );
    }
    delivery.decrypt(this.host.cipher);
  }

  /** The outcome of an expired message, or of another group's letter. Throws if the entry can't be read. */
  screen(delivery: Delivery): Outcome | undefined {
    if (this.handler.kind === 'dead-letter') {
      return readLetter(delivery.fields).group === this.handler.group ? undefined : ACKNOWLEDGED;
    }
    delivery.envelope = this.open(delivery);
    return delivery.envelope ? undefined : EXPIRED;
  }

  /**
   * Returns `undefined` if the message has expired. A message that has steps or was redriven never
   * expires.
   */
  open(delivery: Delivery): Envelope | undefined {
    const envelope =
      delivery.envelope ??
      decodeEntry(delivery.fields, this.handler.source.contract, this.host.maxMessageBytes);
    if (envelope.priority) this.notePriority();
    if (envelope.job) this.noteJob(delivery, envelope);
    const request = delivery.job?.request;
    const expiresAt = request ? deadlineOf(delivery.id, request) : envelope.expiresAt;
    if (expiresAt === undefined || delivery.hasSteps || delivery.isRedriven) return envelope;
    return this.host.now() > expiresAt ? undefined : envelope;
  }

  /** Sets `delivery.job`, even if the payload can't be read. */
  findJob(delivery: Delivery): void {
    const { kind, source } = this.handler;
    if (kind === 'dead-letter') return;
    this.noteJob(
      delivery,
      inspectEntry(delivery.fields, source.contract, this.host.maxMessageBytes),
    );
  }

  /**
   * Returns `undefined` if the letter is another group's, or has been deleted since it was read. If
   * the handler `hasWaited`, it continues even if the letter has been deleted.
   */
  async openLetter(
    { id, fields }: Delivery,
    hasWaited: boolean,
  ): Promise<[DeadLetter, Envelope] | undefined> {
    const { source, group } = this.handler;
    const opened = presentLetter(id, fields, source.contract, this.host.maxMessageBytes);
    const isWanted =
      opened[0].group === group && (hasWaited || (await this.host.isStillInStream(id)));
    return isWanted ? opened : undefined;
  }

  payloadOf(envelope: Envelope): Eventually<unknown> {
    return this.hasSchema ? checkPayload(this.handler.source, envelope) : envelope.payload;
  }

  callWithPayload(run: Run, envelope: Envelope, context: HandlerContext): unknown {
    if (!this.hasSchema) return this.call(run, envelope.payload, context);
    return andThen(this.payloadOf(envelope), (payload) => this.call(run, payload, context));
  }

  /** The run may have been given up while its arguments were awaited. */
  call(run: Run, input: unknown, context?: HandlerContext): unknown {
    run.throwIfAborted();
    run.hasCalledHandler = true;
    return run.trace
      ? this.callTraced(run.trace, input, context)
      : this.handler.call(input, context);
  }

  /** Apart from `call`, so that an untraced run allocates nothing for the closure. */
  private callTraced(trace: RunTrace, input: unknown, context?: HandlerContext): unknown {
    return trace.call(() => this.handler.call(input, context));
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
}
