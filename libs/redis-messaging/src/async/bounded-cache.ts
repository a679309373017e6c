const MAX_ENTRIES = 1000;

/** Keeps what is slow to work out. When it is full, the oldest entry goes. */
export class BoundedCache<Value> {
  private readonly values = new Map<string, Value>();

  get(key: string, make: () => Value): Value {
    const known = this.values.get(key);
    if (known !== undefined) return known;
    const value = make();
    if (this.values.size === MAX_ENTRIES) this.values.delete(this.values.keys().next().value!);
    this.values.set(key, value);
    return value;
  }
}
