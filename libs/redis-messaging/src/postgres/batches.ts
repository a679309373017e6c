/** A row that waits: its id, and the bytes of its body. */
export type Waiting = readonly [id: number, bytes: number];

/** A script may pass two values for each row to one command, and Lua takes fewer than 8,000. */
const BATCH_ROWS = 2000;
/** Half of the least that Redis can be set to take in a command. */
const BATCH_BYTES = 2 ** 19;

/** Splits rows into batches, in order. A large row goes alone, so that Redis's refusal of it is its own. */
export function* batchesOf(waiting: readonly Waiting[]): Generator<number[]> {
  let ids: number[] = [];
  let total = 0;
  for (const [id, bytes] of waiting) {
    if (ids.length === BATCH_ROWS || (ids.length > 0 && total + bytes > BATCH_BYTES)) {
      yield ids;
      [ids, total] = [[], 0];
    }
    ids.push(id);
    total += bytes;
  }
  if (ids.length > 0) yield ids;
}
