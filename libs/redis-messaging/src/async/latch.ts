/** Tells any number of listeners of something that happens once. Joining and leaving are O(1). */
export class Latch {
  private listeners: Set<() => void> | undefined = new Set();

  get isOpen(): boolean {
    return this.listeners === undefined;
  }

  /** Calls `listener` when the latch opens, or at once if it has. Returns how to stop listening. */
  onOpen(listener: () => void): () => void {
    if (this.listeners) this.listeners.add(listener);
    else listener();
    return () => void this.listeners?.delete(listener);
  }

  open(): void {
    const { listeners = [] } = this;
    this.listeners = undefined;
    for (const listener of listeners) listener();
  }
}
