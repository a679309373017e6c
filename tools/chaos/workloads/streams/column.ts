/** A number for each message, at first 0. A million objects would slow the proxies down. */
export class Column {
  private values = new Float64Array(1024);

  get(index: number): number {
    return this.values[index] ?? 0;
  }

  set(index: number, value: number): void {
    if (index >= this.values.length) {
      const grown = new Float64Array(index * 2);
      grown.set(this.values);
      this.values = grown;
    }
    this.values[index] = value;
  }

  add(index: number, amount: number): void {
    this.set(index, this.get(index) + amount);
  }
}
