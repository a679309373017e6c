/** How far a replica may trail on a busy machine, and a process's record trail its command. */
const SLACK = 250;

/**
 * The last moments of primaries that were replaced. Nothing waits for a replica to have a run's
 * outcome, so one that a primary took then may be undone, and its message runs again.
 */
export class Failovers {
  private readonly spans: { from: number; to: number }[] = [];

  async during(depose: () => Promise<unknown>): Promise<void> {
    const span = { from: Date.now() - SLACK, to: Date.now() + 2 ** 20 };
    this.spans.push(span);
    await depose();
    span.to = Date.now() + SLACK;
  }

  mayHaveUndone(time: number): boolean {
    return this.spans.some(({ from, to }) => from <= time && time <= to);
  }
}
