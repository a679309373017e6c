import { afterIo } from '../../async/timers.js';
import { WaitGroup } from '../../async/wait-group.js';
import type { Report } from '../../events.js';
import type { BreakerSettings } from '../../options/breaker-options.js';
import { REPORT_RUNS } from '../../redis/scripts.generated.js';
import type { BreakerState, RunsReport } from '../../store/breaker.js';
import type { Delivery } from '../../store/delivery.js';
import type { GroupStore } from '../../store/group-store.js';
import { BREAKER } from '../../wire/constants.generated.js';
import { briefly, describeFailure } from '../../wire/failure.js';
import type { Outcome } from '../execute/outcome.js';
import { type EndedRun, verdictOf } from './run-result.js';

export interface BreakerListener {
  /** The breaker is open. */
  tripped(): void;
  /** A trial has ended, so there may be something to take. */
  tried(): void;
  /** Redis has answered a report of a failure, so runs may start again. */
  answered(): void;
}

/** The most run results to buffer while Redis is slow to answer. Further runs are not counted. */
const MAX_MARKS = 10_000;
/** Stands for the handler's own code, outside its steps. */
const NO_STEP = '';

/** Tells the group's breaker, which Redis keeps, how this consumer's runs end. */
export class Breaker {
  private readonly calls = new WaitGroup();
  /** The outcomes of the run that is ending. */
  private outcomes: Outcome[] = [];
  private marks = '';
  private failure: { readonly error: unknown; readonly step: string } | undefined;
  private streak: number | undefined;
  private trial: RunsReport['trial'];
  private isReportingFailure = false;

  constructor(
    private readonly options: BreakerSettings,
    private readonly retries: number,
    private readonly store: GroupStore,
    private readonly report: Report,
    private readonly listener: BreakerListener,
  ) {}

  /**
   * No run starts while a failure is being reported, since it may open the breaker. Otherwise every
   * prefetched message could fail before the breaker opens.
   */
  get holdsRuns(): boolean {
    return this.failure !== undefined || this.isReportingFailure;
  }

  noteOutcome(outcome: Outcome): void {
    this.outcomes.push(outcome);
  }

  /** Call it after `noteOutcome`, for each of the run's messages. */
  noteRun(run: EndedRun): void {
    const { result, errors, streak } = verdictOf(run, this.outcomes, this.retries);
    const { isTrial, ref } = run.deliveries[0]!;
    if (errors.length > 0)
      this.failure = { error: errors.at(-1), step: run.stepLog?.failedStep ?? NO_STEP };
    if (isTrial) {
      const hasReturned = this.outcomes.some(({ next }) => next === 'acknowledge');
      const finished = [...(run.stepLog?.finished ?? []), ...(hasReturned ? [NO_STEP] : [])];
      this.trial = { ref, result, finished };
    } else if (this.marks.length < MAX_MARKS) {
      this.marks += BREAKER.FAILED.repeat(Math.min(errors.length, this.options.minimumRuns));
      this.streak ??= streak;
      if (result === 'succeeded') this.marks += BREAKER.SUCCEEDED;
    }
    this.outcomes = [];
    this.sendSoon();
  }

  /** For a message that has needed no run. */
  noteUnrun({ isTrial, ref }: Delivery): void {
    if (!isTrial) return;
    this.trial = { ref, result: 'unused', finished: [] };
    this.sendSoon();
  }

  /** Resolves once Redis has heard of every run that has ended. */
  flush(): Promise<void> {
    return this.calls.idle();
  }

  private sendSoon(): void {
    if (this.calls.isBusy || !(this.marks || this.trial || this.failure)) return;
    this.calls.begin();
    afterIo(() => void this.send());
  }

  /** A report that fails is dropped, since sending it again could count its runs twice. */
  private async send(): Promise<void> {
    const { options, marks, failure, streak, trial, store } = this;
    [this.marks, this.failure, this.streak, this.trial] = ['', undefined, undefined, undefined];
    this.isReportingFailure = failure !== undefined;
    const error = failure
      ? store.cipher.encryptFailure(briefly(describeFailure(failure.error)))
      : '';
    const step = failure?.step ?? NO_STEP;
    const report: RunsReport = { options, marks, error, step, streak, trial };
    const state = await store
      .run<BreakerState>(REPORT_RUNS, [JSON.stringify(report)])
      .catch((problem: unknown) => store.reportError('telling the breaker of runs', problem));

    if (state === 'opened')
      this.report({ type: 'breaker', ...store.names, status: 'open', error: failure!.error });
    if (state === 'recovered') this.report({ type: 'breaker', ...store.names, status: 'closed' });
    if (state === 'opened' || state === 'open') this.listener.tripped();
    this.isReportingFailure = false;
    this.calls.end();
    this.sendSoon();
    if (trial) this.listener.tried();
    else if (failure || state !== 'closed') this.listener.answered();
  }
}
