const BYTES_PER_CALL = 2 ** 20;

/** Gathers items into one call, which goes when `defer` calls back, or as soon as it is full. */
export class CallBatcher<Item> {
  private items: Item[] = [];
  private bytes = 0;
  private isDeferred = false;

  constructor(
    private readonly maxItems: number,
    private readonly defer: (callback: () => void) => void,
    private readonly send: (items: Item[]) => void,
  ) {}

  /** `bytes` stands for the item's cost to Redis. */
  add(item: Item, bytes: number = 0): void {
    this.bytes += bytes;
    if (this.items.push(item) >= this.maxItems || this.bytes >= BYTES_PER_CALL) return this.flush();
    if (this.isDeferred) return;
    this.isDeferred = true;
    this.defer(() => {
      this.isDeferred = false;
      this.flush();
    });
  }

  flush(): void {
    const { items } = this;
    if (items.length === 0) return;
    this.items = [];
    this.bytes = 0;
    this.send(items);
  }
}
