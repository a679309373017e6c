import { KEYS, type Order } from '../order.js';

/** Checks that every order arrives exactly once and, where asked, in its key's order. */
export class Ledger {
  /** Resolves when the last order has arrived, and rejects at the first wrong one. */
  readonly complete: Promise<void>;
  private readonly seen: Uint8Array;
  private missing: number;
  private resolve!: () => void;
  private reject!: (error: Error) => void;

  constructor(
    count: number,
    private readonly ordered = false,
  ) {
    this.seen = new Uint8Array(count);
    this.missing = count;
    this.complete = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  record({ id }: Order): void {
    if (this.seen[id] !== 0) {
      this.reject(new Error(`Order ${id} arrived twice, or was never sent.`));
    } else if (this.ordered && id >= KEYS && this.seen[id - KEYS] === 0) {
      this.reject(new Error(`Order ${id} overtook order ${id - KEYS} of the same key.`));
    } else {
      this.seen[id] = 1;
      if (--this.missing === 0) this.resolve();
    }
  }
}
