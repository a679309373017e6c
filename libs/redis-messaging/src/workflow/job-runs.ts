import { Alarm } from '../async/alarm.js';
import { completionOf } from '../async/completion.js';
import { WaitGroup } from '../async/wait-group.js';
import { CANCELLED, GIVEN_BACK } from '../consumer/execute/outcome.js';
import type { Run } from '../consumer/execute/run.js';
import type { StreamHandlerDefinition } from '../consumer/handler-definition.js';
import { invalidPayload, unrecoverable } from '../errors.js';
import { checkResult } from '../jobs/results.js';
import type { Delivery } from '../store/delivery.js';
import { Denial } from '../store/denial.js';
import { parseJson } from '../wire/parse-json.js';
import { tooLarge } from '../wire/payload-errors.js';
import { stringifyJson } from '../wire/stringify-json.js';
import { errorOf, type WorkflowHost } from './host.js';

/** A running job learns within this long that it has been cancelled. */
const CANCEL_POLL_MS = 500;

export function isRequest({ job }: Delivery): boolean {
  return job?.request !== undefined;
}

/** Whether the message has a job record. A request is a job without a record. */
export function isTracked(delivery: Delivery): boolean {
  return delivery.job !== undefined && !isRequest(delivery);
}

/** Keeps the records of running jobs up to date, and tells a run that its job has been cancelled. */
export class JobRuns {
  private readonly alarm = new Alarm(() => void this.poll());
  private isPolling = false;

  /** @param runs Returns the runs that are in progress. */
  constructor(
    private readonly handler: StreamHandlerDefinition,
    private readonly host: WorkflowHost,
    private readonly runs: () => readonly Run[],
  ) {}

  /** Calls the handler of one job, and checks its result. */
  async run(run: Run, call: () => unknown): Promise<void> {
    const [delivery] = run.deliveries;
    if (isTracked(delivery!)) await this.start(run, delivery!);
    if (run.skipped) return;
    const result = await this.watch(run, call);
    run.isHandlerDone = true;
    if (!run.isHalted) run.result = await this.encode(result);
  }

  /** Calls the handler of a job that is being undone. */
  async runToUndo(run: Run, call: () => unknown): Promise<unknown> {
    const [delivery] = run.deliveries;
    if (isTracked(delivery!)) await this.start(run, delivery!);
    return run.skipped ? undefined : call();
  }

  /** Starts the jobs of a batch. Returns `undefined` if the batch has no jobs. */
  startAll(run: Run): Promise<unknown> | undefined {
    const jobs = run.members().filter(isTracked);
    return jobs.length === 0
      ? undefined
      : Promise.all(jobs.map((delivery) => this.start(run, delivery)));
  }

  /**
   * Calls the handler. If the handler itself fails a job, this records that the job threw, so that
   * it doesn't count as interrupted.
   */
  async watch(run: Run, call: () => unknown): Promise<unknown> {
    let failed: Iterable<Delivery> | undefined;
    try {
      return await completionOf(call);
    } catch (error) {
      failed = run.members();
      run.handlerFault ??= { error };
      throw error;
    } finally {
      failed ??= run.failedMembers?.keys();
      if (failed && !run.isHalted && !run.abortedBy) {
        run.isHandlerDone = true;
        await Promise.all(
          [...failed].filter(isTracked).map((each) => this.host.updateJob(each, ['threw', ''])),
        );
      }
    }
  }

  async progress(run: Run, delivery: Delivery, value: unknown): Promise<void> {
    if (!isTracked(delivery) || run.hasEnded) return;
    const json = value === undefined ? '' : this.jsonOf(value, 'progress');
    const denial = await (run.work ??= new WaitGroup()).during(
      this.host.updateJob(delivery, ['progress', json]),
    );
    if (denial === Denial.CANCELLED && run.deliveries.length === 1) run.abort(errorOf(denial));
  }

  stop(): void {
    this.alarm.cancel();
  }

  /** Marks a job as running. Skips the job if it was cancelled or its lease was lost. */
  private async start(run: Run, delivery: Delivery): Promise<void> {
    if (!this.isPolling && !this.alarm.isSet) this.alarm.ringIn(CANCEL_POLL_MS);
    const denial = await this.host.updateJob(delivery, [
      delivery.job!.parent ? 'start child' : 'start',
      delivery.failures + 1,
    ]);
    if (denial) return run.skip(delivery, denial === Denial.CANCELLED ? CANCELLED : GIVEN_BACK);
    await this.host.whenLeasesRenewed();
  }

  private async encode(result: unknown): Promise<string> {
    try {
      const json = result === undefined ? '' : this.jsonOf(result, 'result');
      const { source } = this.handler;
      if (source.contract.result)
        await checkResult(source, json === '' ? undefined : parseJson(json), invalidPayload);
      return json;
    } catch (error) {
      throw unrecoverable(
        `The job ran, but its result can't be stored. ${(error as Error).message}`,
      );
    }
  }

  private jsonOf(value: unknown, what: string): string {
    const { maxMessageBytes } = this.host;
    const json = stringifyJson(value, maxMessageBytes, what);
    if (Buffer.byteLength(json) > maxMessageBytes) throw tooLarge(what, maxMessageBytes);
    return json;
  }

  /**
   * Aborts the runs whose job has been cancelled. A batch is not aborted, since its members share
   * one signal. Its cancelled members end as cancelled after the run.
   */
  private async poll(): Promise<void> {
    const running = (): Run[] =>
      this.runs().filter(
        ({ deliveries, abortedBy }) =>
          !abortedBy && deliveries.length === 1 && isTracked(deliveries[0]!),
      );
    this.isPolling = true;
    await Promise.allSettled(
      running().map(async (run) => {
        const denial = await this.host.updateJob(run.deliveries[0]!, ['poll', '']);
        if (denial === Denial.CANCELLED && !run.hasEnded) run.abort(errorOf(denial));
      }),
    );
    this.isPolling = false;
    if (running().length > 0) this.alarm.ringIn(CANCEL_POLL_MS);
  }
}
