import { Deferred } from '../async/deferred.js';
import { nextTurn } from '../async/timers.js';
import type { SendPart } from '../jobs/reply-parts.js';
import { tooLarge } from '../wire/payload-errors.js';

/** Some of a reply's packets, after the number of those that went before. It travels as JSON. */
export type ReplyBatch = [offset: number, packets: unknown[]];

/** The whole of a reply that has one packet. */
export function replyOf(packet: unknown): string {
  return JSON.stringify([0, [packet]] satisfies ReplyBatch);
}

/**
 * Gathers the packets of an Observable's reply. Those that are there by its end go with the
 * acknowledgement. Others go ahead in parts, one part at a time.
 */
export class ReplyWriter {
  private readonly last = new Deferred<string>();
  /** Resolves to the last batch, once every part has been sent. */
  readonly result: Promise<string> = this.last.promise;
  private waiting: string[] = [];
  private waitingLength = 0;
  private offset = 0;
  private sendPart: SendPart | undefined;
  private isSending = false;
  private hasEnded = false;

  constructor(
    private readonly maxBytes: number,
    private readonly run: { readonly signal: AbortSignal },
    private readonly findCaller: () => Promise<SendPart>,
  ) {}

  write(packet: unknown, isLast: boolean): void {
    if (this.hasEnded) return;
    const json = JSON.stringify(packet) ?? 'null';
    this.waitingLength += json.length;
    if (this.waitingLength > this.maxBytes) return this.fail(tooLarge('reply', this.maxBytes));
    this.waiting.push(json);
    this.hasEnded = isLast;
    if (this.isSending) return;
    if (isLast) this.last.resolve(this.takeBatch());
    else this.sendParts().catch((error) => this.fail(error));
  }

  fail(error: unknown): void {
    this.hasEnded = true;
    this.waiting = [];
    this.last.reject(error);
  }

  private async sendParts(): Promise<void> {
    this.isSending = true;
    await nextTurn();
    while (!this.hasEnded && this.waiting.length > 0) {
      this.sendPart ??= await this.beginParts();
      await this.sendPart(this.takeBatch());
    }
    this.isSending = false;
    if (this.hasEnded) this.last.resolve(this.takeBatch());
  }

  /** An Observable may never end, and must not outlast its run. */
  private beginParts(): Promise<SendPart> {
    const { signal } = this.run;
    signal.throwIfAborted();
    signal.addEventListener('abort', () => this.fail(signal.reason));
    return this.findCaller();
  }

  private takeBatch(): string {
    const batch = `[${this.offset},[${this.waiting.join(',')}]]`;
    this.offset += this.waiting.length;
    this.waiting = [];
    this.waitingLength = 0;
    return batch;
  }
}
