/** A failed attempt of a step that will be retried. */
export interface RetriedStep {
  readonly step: string;
  readonly error: unknown;
  readonly failures: number;
  readonly retries: number;
}

/**
 * Records how a run's steps ended, for the breaker. Only a handler with a breaker keeps this log.
 */
export class StepLog {
  readonly finished: string[] = [];
  /** The steps that have started in this run and not finished, the latest last. */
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

  /**
   * The failed attempts that count for the breaker. If a step gave up and the handler continued
   * without it, that step's attempts don't count.
   */
  retriesThatCount(hasGoneOn: boolean): RetriedStep[] {
    return this.retried.filter(({ step }) => !hasGoneOn || !this.givenUp.has(step));
  }
}
