/** A value that is usually at hand, and sometimes has to be waited for. */
export type Eventually<T> = T | Promise<T>;

export function isPending<T>(value: Eventually<T>): value is Promise<T> {
  return typeof (value as Promise<T> | undefined)?.then === 'function';
}

/** Like `then`, but costs no turn where the value is at hand. */
export function andThen<T, Next>(
  value: Eventually<T>,
  next: (value: T) => Eventually<Next>,
): Eventually<Next> {
  return isPending(value) ? value.then(next) : next(value);
}

/** Keeps calls in order by name, though some of them have to wait for their value first. */
export class InOrder {
  /** Calls whose turn has not come. */
  waiting = 0;
  private readonly tails = new Map<string, Promise<unknown>>();

  isBusy(name: string): boolean {
    return this.tails.has(name);
  }

  /** Calls `next` once `value` is there and all earlier calls have had their turn. */
  run<T, Next>(
    name: string,
    value: Eventually<T>,
    next: (value: T) => Eventually<Next>,
  ): Eventually<Next> {
    const earlier = this.tails.get(name);
    if (!earlier && !isPending(value)) return next(value);

    this.waiting++;
    const turn = Promise.allSettled([value, earlier]);
    const result = turn.then(([own]) => {
      this.waiting--;
      if (this.tails.get(name) === tail) this.tails.delete(name);
      if (own.status === 'rejected') throw own.reason;
      return next(own.value);
    });
    // The tail resolves to nothing, or each would keep every value before it alive.
    const tail = turn.then(() => undefined);
    this.tails.set(name, tail);
    return result;
  }
}
