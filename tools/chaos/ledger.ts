import { closeSync, openSync, readSync, writeSync } from 'node:fs';

/** What a record says. A new workload adds its own kinds. */
export enum Kind {
  Ready,
  /** The event loop stood still for `value` ms. */
  Stalled,
  Disconnected,
  /** Every connection to Redis is back. */
  Reconnected,
  /** The app has done one of the things that a fault ordered. */
  Obeyed,
  Sending,
  Accepted,
  NotSent,
  Unknown,
  Began,
  Succeeded,
  Failed,
  Rejected,
  Exiting,
  PaymentSending,
  PaymentAdded,
  PaymentScheduled,
  PaymentNotSent,
  Cancelling,
  /** `value` is 1 where `cancel` resolved to `true`. */
  CancelResolved,
  PaymentBegan,
  PaymentDone,
  /** `value` is the entry's id, and `message` is unset. */
  PaymentExpired,
  /** `value` is the start of the step's key. */
  StepRan,
  /** `value` is the step's result. */
  StepResolved,
  /** `value` is the letter's id. */
  LetterHandled,
  /** From here on, `group` is the index of the lane. */
  TaskAccepted,
  TaskNotSent,
  TaskBegan,
  /** The run threw, or was aborted. */
  TaskStopped,
  TaskDone,
  /** One of the app's own connections to Postgres has ended. */
  DatabaseLost,
  InvoiceRolledBack,
  InvoiceInDoubt,
  InvoiceCommitted,
  /** A run has committed. `value` is the booking's id, as the inbox gave it. */
  InvoiceBooked,
  /** `value` is the job's id. */
  OrderSubmitted,
  /** `value` is the index of the state that `result` told of, or -1 for any other error. */
  OrderAnswered,
  /** Someone is about to act on an order. `group` is the index of the act, and `value` names the request. */
  OrderRequested,
  /** How the request with that `value` has resolved. */
  RequestAccepted,
  RequestRefused,
  /** A handler is about to call `ctx.cancel`, or throw `UnrecoverableError`. */
  OrderCancelling,
  OrderRejecting,
  /** A child or the order's own handler is about to throw some other error. */
  OrderFailing,
  /** `group` is 1 if an unguarded deploy has changed this run's steps. */
  OrderRan,
  StepsChanged,
  /** The providers' books. `group` is the index of the step and `value` is the start of its key. */
  EffectAsked,
  EffectLanded,
  EffectFailed,
  EffectVoided,
  UndoFailed,
  /** `group` is the index of the situation. */
  SituationMet,
  /** `value` is `ctx.version`. */
  SleepBegan,
  SleepEnded,
  /** A wait or a child resolved to something that nobody had sent, or a worker ran a newer version than its own. */
  WrongOutcome,
  /** `group` is the child's slot. */
  PartPicked,
  /** `value` is the letter's id. `attempt` has a bit for each step in its `notUndone`, and `group` is 1 if a child caused it. */
  OrderLetterRead,
  /** `message` is the tick's time, modulo 2 ** 32. */
  TickRan,
  ReminderRan,
  InvoiceRepeated,
  InvoiceCancelling,
  /** `value` is 1 if `job.cancel()` resolved to `true`. */
  InvoiceCancelResolved,
}

export interface LedgerRecord {
  readonly kind: Kind;
  readonly message: number;
  /** The index of the consumer group. */
  readonly group: number;
  readonly attempt: number;
  /** An entry's id, by `packId`, unless the kind says otherwise. */
  readonly value: number;
  readonly time: number;
}

/** A divisor of the page size, so that a kill can't leave half a record. */
const RECORD_BYTES = 32;

/** An entry id as one exact number, which is unique within 49 days. */
export function packId(id: string): number {
  const [time, sequence] = id.split('-');
  return (Number(time) % 2 ** 32) * 2 ** 20 + Number(sequence);
}

/** One process's file. Each record is the kernel's before `write` returns, so it survives SIGKILL. */
export class LedgerWriter {
  private readonly file: number;
  private readonly bytes: Buffer = Buffer.alloc(RECORD_BYTES);

  constructor(path: string) {
    this.file = openSync(path, 'a');
  }

  write(kind: Kind, fields: Partial<Omit<LedgerRecord, 'kind' | 'time'>> = {}): void {
    this.bytes.writeUInt8(kind, 0);
    this.bytes.writeUInt8(fields.group ?? 0, 1);
    this.bytes.writeUInt16LE(fields.attempt ?? 0, 2);
    this.bytes.writeUInt32LE(fields.message ?? 0, 4);
    this.bytes.writeDoubleLE(fields.value ?? 0, 8);
    this.bytes.writeDoubleLE(Date.now(), 16);
    writeSync(this.file, this.bytes);
  }
}

/** Follows a file while its process writes it. */
export class LedgerReader {
  private readonly file: number;
  private readonly bytes: Buffer = Buffer.alloc(RECORD_BYTES * 4096);
  private position = 0;

  constructor(path: string) {
    this.file = openSync(path, 'a+');
  }

  *newRecords(): Generator<LedgerRecord> {
    const { bytes } = this;
    for (;;) {
      const length = readSync(this.file, bytes, 0, bytes.length, this.position);
      if (length < RECORD_BYTES) return;
      for (let at = 0; at + RECORD_BYTES <= length; at += RECORD_BYTES) {
        this.position += RECORD_BYTES;
        yield {
          kind: bytes.readUInt8(at),
          group: bytes.readUInt8(at + 1),
          attempt: bytes.readUInt16LE(at + 2),
          message: bytes.readUInt32LE(at + 4),
          value: bytes.readDoubleLE(at + 8),
          time: bytes.readDoubleLE(at + 16),
        };
      }
    }
  }

  close(): void {
    closeSync(this.file);
  }
}
