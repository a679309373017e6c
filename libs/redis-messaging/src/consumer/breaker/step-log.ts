/** A failed attempt that another is to follow. */
export interface RetriedStep {
  readonly step: string;
  readonly error: unknown;
  readonly failures: number;
  readonly retries: number;
}

/** What a run's steps show of the provider. Only a handler with a breaker keeps one. */
export class StepLog {
  readonly finished: string[] = [];
  /** Those that have started in this run and not finished, the latest last. */
  private readonly unfinished = new Set<string>();
  private readonly retried: RetriedStep[] = [];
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

  noteRetry(retried: RetriedStep): void {
    this.retried.push(retried);
  }

  noteGivingUp(step: string): void {
    this.givenUp.add(step);
  }

  /** A step that has given up is no failure if the handler has gone on without it. */
  retriesThatCount(hasGoneOn: boolean): RetriedStep[] {
    return this.retried.filter(({ step }) => !hasGoneOn || !this.givenUp.has(step));
  }
}
