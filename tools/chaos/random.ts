/** A number in [0, 1) that depends only on its arguments, so every process can work it out. */
export function chance(...parts: number[]): number {
  let state = 0;
  for (const part of parts) {
    state = Math.imul(state ^ part ^ 0x5bd1e995, 0x85ebca6b);
    state = Math.imul(state ^ (state >>> 15), 0xc2b2ae35);
    state ^= state >>> 13;
  }
  return (state >>> 0) / 2 ** 32;
}

/** A repeatable series of draws. */
export class Random {
  private draws = 0;

  constructor(private readonly seed: number) {}

  /** A whole number from `least` up to, but not including, `limit`. */
  between(least: number, limit: number): number {
    return Math.floor(least + chance(this.seed, this.draws++, 0) * (limit - least));
  }

  /** A series of its own, so that the timing of one user doesn't change another's draws. */
  fork(): Random {
    return new Random(this.between(0, 2 ** 31));
  }

  shuffled<Item>(items: readonly Item[]): Item[] {
    const left = [...items];
    return items.map(() => left.splice(this.between(0, left.length), 1)[0]!);
  }
}
