const ARRAY = '*'.charCodeAt(0);
const NEWLINE = '\n'.charCodeAt(0);

/**
 * Joins a client's chunks into whole Redis commands, so that a fault never acts on half of one.
 * The chunks of any other protocol, such as TLS or Postgres's, pass as they come.
 */
export class RequestBuffer {
  private isRedis?: boolean;
  private chunks: Buffer[] = [];
  /** How many more bytes the first command needs, at least. */
  private missing = 0;

  /** Returns the commands that this chunk completes, which may be none. */
  push(chunk: Buffer): Buffer {
    this.isRedis ??= chunk[0] === ARRAY;
    if (!this.isRedis) return chunk;
    this.chunks.push(chunk);
    this.missing -= chunk.length;
    if (this.missing > 0) return Buffer.alloc(0);

    const bytes = Buffer.concat(this.chunks);
    let [whole, end] = [0, 0];
    while (whole < bytes.length && (end = endOfCommand(bytes, whole)) <= bytes.length) whole = end;
    this.chunks = [bytes.subarray(whole)];
    this.missing = end - bytes.length;
    return bytes.subarray(0, whole);
  }
}

/** The result is past the end of `bytes` if the command is not all there. */
function endOfCommand(bytes: Buffer, start: number): number {
  const endOfLine = (from: number): number => bytes.indexOf(NEWLINE, from) + 1 || bytes.length + 1;
  const numberIn = (from: number, to: number): number =>
    to > bytes.length ? 0 : Number(bytes.toString('latin1', from + 1, to));

  let end = endOfLine(start);
  // A replica also sends bare newlines.
  if (bytes[start] !== ARRAY) return end;
  for (let left = numberIn(start, end); left > 0 && end <= bytes.length; left--) {
    const header = endOfLine(end);
    end = header + numberIn(end, header) + '\r\n'.length;
  }
  return end;
}
