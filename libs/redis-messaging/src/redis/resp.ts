import { isUtf8 } from 'node:buffer';

export type Argument = string | number | Buffer;

/** Most numbers in a command are counts, which come with each message. */
const SMALL_NUMBERS = Array.from({ length: 100 }, (_, number) => bulkOf(String(number)));

function bulkOf(value: string): string {
  return `$${Buffer.byteLength(value)}\r\n${value}\r\n`;
}

/** A command in Redis's protocol. It stays text unless an argument is bytes. */
export function encodeCommand(name: string, args: readonly Argument[]): string | Buffer {
  let chunks: Buffer[] | undefined;
  let text = `*${args.length + 1}\r\n$${name.length}\r\n${name}\r\n`;
  for (const arg of args) {
    if (typeof arg === 'object') {
      (chunks ??= []).push(Buffer.from(`${text}$${arg.length}\r\n`), arg);
      text = '\r\n';
    } else {
      text += (typeof arg === 'number' && SMALL_NUMBERS[arg]) || bulkOf(String(arg));
    }
  }
  return chunks ? Buffer.concat([...chunks, Buffer.from(text)]) : text;
}

/** Redis's refusal of a command. */
export class ReplyError extends Error {
  override readonly name: string = 'ReplyError';
}

const [SIMPLE, ERROR, INTEGER, BULK, ARRAY, MINUS, ZERO, CR] = Buffer.from('+-:$*-0\r');
/** No id is longer, so an id is never dropped. */
const ALWAYS_KEPT_BYTES = 64;
/** A read's reply names its streams at this depth, and a name is never dropped either. */
const ALWAYS_KEPT_DEPTH = 2;
const MAX_LINE_BYTES = 2 ** 20;
const MAX_BULK_BYTES = 2 ** 30;
const NOTHING = Buffer.alloc(0);

/** A string that spans chunks. It has no `bytes` where it is being dropped. */
interface PartialBulk {
  readonly bytes: Buffer | undefined;
  readonly length: number;
  received: number;
}

/**
 * Decodes RESP2 as it arrives. A string is text where it is UTF-8, and a Buffer otherwise. Neither
 * keeps a chunk alive. It is here because a Buffer for each id and field name, as ioredis makes,
 * costs more than all the rest of a message's handling.
 */
export class ReplyDecoder {
  /** The arrays that are still being filled, outermost first, and the length that each will have. */
  private readonly arrays: unknown[][] = [];
  private readonly lengths: number[] = [];
  private line: Buffer = NOTHING;
  private bulk: PartialBulk | undefined;
  private replyBytes = 0;
  private lastName = '';

  /** @param maxBytes The limit of the reply that is arriving. Past it, long strings become `null`. */
  constructor(
    private readonly onReply: (reply: unknown) => void,
    private readonly maxBytes: () => number = () => Infinity,
  ) {}

  /** Throws where the bytes are not RESP2. */
  write(data: Buffer): void {
    const chunk = this.line.length > 0 ? Buffer.concat([this.line, data]) : data;
    let at = this.bulk ? this.fill(this.bulk, chunk, 0) : 0;
    while (at < chunk.length) {
      let end = at + 1;
      while (end < chunk.length && chunk[end] !== CR) end++;
      if (end + 1 >= chunk.length) break;
      at = this.read(chunk, at, end);
    }
    if (chunk.length - at > MAX_LINE_BYTES) throw notResp();
    this.line = at < chunk.length ? chunk.subarray(at) : NOTHING;
  }

  /** Reads the value whose first line is from `at` to `end`, and returns where the next starts. */
  private read(chunk: Buffer, at: number, end: number): number {
    const type = chunk[at];
    if (type === BULK) return this.readBulk(chunk, end + 2, integerAt(chunk, at + 1, end));
    if (type === ARRAY) this.openArray(integerAt(chunk, at + 1, end));
    else if (type === INTEGER) this.add(integerAt(chunk, at + 1, end));
    else if (type === SIMPLE) this.add(chunk.toString('utf8', at + 1, end));
    else if (type === ERROR) this.add(new ReplyError(chunk.toString('utf8', at + 1, end)));
    else throw notResp();
    return end + 2;
  }

  private openArray(length: number): void {
    if (length <= 0) return this.add(length === 0 ? [] : null);
    this.arrays.push([]);
    this.lengths.push(length);
  }

  private readBulk(chunk: Buffer, at: number, length: number): number {
    if (length > MAX_BULK_BYTES) throw notResp();
    if (length < 0) {
      this.add(null);
      return at;
    }
    this.replyBytes += length;
    const isKept =
      length <= ALWAYS_KEPT_BYTES ||
      this.arrays.length === ALWAYS_KEPT_DEPTH ||
      this.replyBytes <= this.maxBytes();
    if (at + length + 2 > chunk.length) {
      const bytes = isKept ? Buffer.allocUnsafeSlow(length) : undefined;
      return this.fill((this.bulk = { bytes, length, received: 0 }), chunk, at);
    }
    this.add(isKept ? this.stringAt(chunk, at, at + length) : null);
    return at + length + 2;
  }

  /** Takes what `chunk` has of the string and its line end, and returns where that stops. */
  private fill(bulk: PartialBulk, chunk: Buffer, at: number): number {
    const { bytes, length, received } = bulk;
    const count = Math.min(length + 2 - received, chunk.length - at);
    if (bytes && received < length) chunk.copy(bytes, received, at, at + count);
    bulk.received += count;
    if (bulk.received === length + 2) {
      this.bulk = undefined;
      this.add(bytes && isUtf8(bytes) ? bytes.toString() : (bytes ?? null));
    }
    return at + count;
  }

  /** Every entry repeats the name of its field, and comparing is cheaper than decoding. */
  private stringAt(chunk: Buffer, start: number, end: number): string | Buffer {
    if (spellsAscii(chunk, start, end, this.lastName)) return this.lastName;
    const text = chunk.toString(undefined, start, end);
    if (text.includes('\ufffd') && !isUtf8(chunk.subarray(start, end))) {
      return Buffer.from(chunk.subarray(start, end));
    }
    if (text.length <= 12) this.lastName = text;
    return text;
  }

  private add(value: unknown): void {
    const { arrays, lengths } = this;
    let complete = value;
    for (let depth = arrays.length - 1; depth >= 0; depth--) {
      if (arrays[depth]!.push(complete) < lengths[depth]!) return;
      complete = arrays.pop();
      lengths.pop();
    }
    this.replyBytes = 0;
    this.onReply(complete);
  }
}

function integerAt(chunk: Buffer, start: number, end: number): number {
  const isNegative = chunk[start] === MINUS;
  let value = 0;
  for (let at = isNegative ? start + 1 : start; at < end; at++) {
    const digit = chunk[at]! - ZERO!;
    if (digit < 0 || digit > 9) throw notResp();
    value = value * 10 + digit;
  }
  return isNegative ? -value : value;
}

function spellsAscii(chunk: Buffer, start: number, end: number, text: string): boolean {
  if (end - start !== text.length) return false;
  for (let at = start; at < end; at++) {
    if (chunk[at] !== text.charCodeAt(at - start) || chunk[at]! > 127) return false;
  }
  return true;
}

function notResp(): Error {
  return new Error("the server's reply is not in Redis's protocol");
}
