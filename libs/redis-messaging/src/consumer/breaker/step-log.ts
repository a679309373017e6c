/** What a run's steps show of the provider. Only a handler with a breaker keeps one. */
export class StepLog {
  readonly finished: string[] = [];
  /** Those that have started in this run and not finished, the latest last. */
  private readonly unfinished = new Set<string>();
  private readonly retried: { readonly step: string; readonly error: unknown }[] = [];
  private readonly givenUp = new Set<string>();

  /** The step at which the run, or an attempt in it, has failed. */
  get failedStep(): string | undefined {
    return [...this.unfinished].at(-1) ?? this.retried.at(-1)?.step;
  }

  noteStart(step: string): void {
    this.unfinished.delete(step);
    this.unfinished.add(step);
  }

  noteFinish(step: string): void {
    this.unfinished.delete(step);
    this.finished.push(step);
  }

  /** For a failed attempt that another is to follow. */
  noteRetry(step: string, error: unknown): void {
    this.retried.push({ step, error });
  }

  noteGivingUp(step: string): void {
    this.givenUp.add(step);
  }

  /** A step that has given up is no failure if the handler has gone on without it. */
  errorsOfRetries(hasGoneOn: boolean): unknown[] {
    return this.retried
      .filter(({ step }) => !hasGoneOn || !this.givenUp.has(step))
      .map(({ error }) => error);
  }
}
