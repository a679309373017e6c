/** A string in Redis. One that is read is a Buffer only where it is not UTF-8. */
export type Written = string | Buffer;

/** An entry's names and values in turn. */
export type Fields = readonly Written[];

/** An entry as Redis sends it. */
export type RawEntry = readonly [id: string, fields: Fields];

/** The reply to a read of one stream. */
export type ReadReply = [[key: string, entries: RawEntry[]]] | null;

export function sizeOf(fields: readonly Written[]): number {
  let bytes = 0;
  for (const field of fields) {
    bytes += typeof field === 'string' ? Buffer.byteLength(field) : field.length;
  }
  return bytes;
}

/** Between a third of `sizeOf` and all of it, and far quicker. */
export function lengthOf(fields: Fields): number {
  let length = 0;
  for (const field of fields) length += field.length;
  return length;
}

export function pairsOf<T>(flat: readonly T[]): [T, T][] {
  const pairs: [T, T][] = [];
  for (let index = 0; index + 1 < flat.length; index += 2) {
    pairs.push([flat[index]!, flat[index + 1]!]);
  }
  return pairs;
}

export function bytesOf(written: Written): Buffer {
  return typeof written === 'string' ? Buffer.from(written) : written;
}

export function valueIn(fields: Fields, name: string): string | undefined {
  for (let index = 0; index < fields.length; index += 2) {
    if (fields[index] === name) return fields[index + 1]?.toString();
  }
  return undefined;
}

/** Whether all of an entry arrived within its reply's limit of bytes. */
export function isWhole([, fields]: RawEntry): boolean {
  return !(fields as readonly unknown[]).includes(null);
}
