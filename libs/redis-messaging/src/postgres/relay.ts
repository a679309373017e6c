import { randomBytes } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { Periodic } from '../async/periodic.js';
import { WaitGroup } from '../async/wait-group.js';
import type { Engine } from '../engine.js';
import { isOutage, isRefusal } from '../redis/call-error.js';
import { describeFailure } from '../wire/failure.js';
import { pubsubRoutingKey } from '../wire/keys.js';
import { BatchSender } from './batch-sender.js';
import { batchesOf } from './batches.js';
import type { Binding } from './binding.js';
import type { Database } from './database.js';
import { EarlySignals } from './early-signals.js';
import { OpenTransactions } from './open-transactions.js';
import { type OutboxRow, type RelayBatch, RelayStore, type Survey } from './relay-store.js';

const POLL_PERIOD_MS = 1000;
/** Another relay's batch is taken over at this age. Taking over too early does no harm. */
const TAKEOVER_MS = 5000;
/** While another relay is at work, it also moves this process's rows. */
const BUSY_PAUSE_MS = 50;
/** A failure or two is no reason to call the relay stuck. */
const MIN_FAILING_MS = 3000;

/** Moves committed rows to Redis, in order. Every process can run one: they take turns, batch by batch. */
export class Relay {
  /** Whether any row was set aside at the last look. */
  hasSetAside = false;
  private readonly sender: string = randomBytes(9).toString('base64url');
  private readonly store: RelayStore;
  private readonly batchSender: BatchSender;
  private readonly earlySignals: EarlySignals;
  private readonly transactions = new OpenTransactions();
  private readonly turns = new WaitGroup();
  private readonly loop = new Periodic(
    POLL_PERIOD_MS,
    () => this.turns.during(this.turn()),
    (error) => {
      this.hasFailedTurn = true;
      this.noteFailure(error);
    },
  );
  private batches = 0;
  private failure: { readonly since: number; readonly error: unknown } | undefined;
  /** After a turn that failed, the next one waits for the poll. */
  private hasFailedTurn = false;
  private parkedTriedAt = -Infinity;
  private isLogged = false;
  private stopped: Promise<void> | undefined;

  constructor(
    private readonly engine: Engine,
    database: Database,
    private readonly binding: Binding,
  ) {
    const { foreignPrefix, prefix } = engine.runtime.settings;
    this.store = new RelayStore(database, [foreignPrefix, prefix]);
    this.batchSender = new BatchSender(engine, this.store, (error) => this.noteFailure(error));
    this.earlySignals = new EarlySignals(engine, this.store);
  }

  get problem(): string | undefined {
    const { failure } = this;
    if (!failure || performance.now() - failure.since < MIN_FAILING_MS) return undefined;
    return describeFailure(failure.error).message;
  }

  start(): void {
    this.loop.start();
  }

  /** Looks for the rows of one of this process's transactions as soon as it has ended. */
  expect(transactionId: string): void {
    this.transactions.add(transactionId);
    if (!this.hasFailedTurn) this.loop.turnIn(1);
  }

  lookNow(): void {
    if (!this.hasFailedTurn) this.loop.turnIn(0);
  }

  /** Resolves once no turn is in progress. */
  idle(): Promise<void> {
    return this.turns.idle();
  }

  /** Tries to move what this process has just committed. What is left stays safe in the table. */
  stop(): Promise<void> {
    this.loop.stop();
    return (this.stopped ??= this.finalTurn());
  }

  private async finalTurn(): Promise<void> {
    await this.turns.idle();
    if (this.transactions.ids.length > 0 && !this.hasFailedTurn)
      await this.turn().catch(() => undefined);
  }

  /** Resolves to the pause before the next turn. */
  private async turn(): Promise<number> {
    // Rows stay unclaimed through an outage, publications included.
    if (!this.engine.relayWriter.isReady || !this.binding.isConfirmed) return BUSY_PAUSE_MS;
    const { server, settings, canUseChannels } = this.engine.runtime;
    const canPublish =
      canUseChannels && server.connectionFor(pubsubRoutingKey(settings.prefix)).isReady;
    const failureBefore = this.failure;
    const survey = await this.store.survey(this.transactions.ids, canPublish);
    if (!this.binding.relays(survey.token)) return BUSY_PAUSE_MS;
    const { current, waiting, ended, hasParked } = survey;
    this.hasSetAside = survey.hasSetAside;
    const isOthers = current && current.sender !== this.sender && current.age < TAKEOVER_MS;
    if (current && !isOthers) {
      await this.batchSender.resume(current, survey);
    } else if (!current) {
      await this.relay(survey);
      this.transactions.drop(ended);
      if (hasParked) await this.retryParked(survey);
    }
    this.hasFailedTurn = false;
    if (!hasParked && this.failure === failureBefore) this.noteSuccess();
    if (isOthers) return Math.max(this.transactions.pause, BUSY_PAUSE_MS);
    return current || waiting.length > 0 ? 0 : this.transactions.pause;
  }

  /** The rows are one snapshot's first, so none of them has to follow a row that it didn't show. */
  private async relay({ waiting, revision, token }: Survey): Promise<void> {
    const batches = [...batchesOf(waiting)];
    let last: RelayBatch | undefined;
    let rows = batches[0] && (await this.store.read(batches[0]));
    for (let index = 0; rows?.length; index++) {
      const name = { sender: this.sender, number: ++this.batches };
      const claim = await this.batchSender.claim(name, rows, { revision: revision + index, token });
      if (!claim) break;
      const nextIds = this.loop.isStopped ? undefined : batches[index + 1];
      // Postgres reads the next rows while Redis takes these. Their claim fails if they have changed since.
      const [nextRows, isFinished]: [OutboxRow[] | undefined, boolean] = await Promise.all([
        nextIds && this.store.read(nextIds).catch(() => undefined),
        this.batchSender.send(claim),
      ]);
      if (!isFinished) break;
      [last, rows] = [claim.batch, nextRows];
    }
    if (last) await this.store.release(last);
  }

  private async retryParked(survey: Survey): Promise<void> {
    if (performance.now() - this.parkedTriedAt < POLL_PERIOD_MS / 2) return;
    await this.batchSender.resumeParked(survey, () => this.loop.isStopped);
    this.parkedTriedAt = performance.now();
  }

  private noteFailure(error: unknown): void {
    this.failure = { since: this.failure?.since ?? performance.now(), error };
    // If this fails, the next refusal starts it again.
    if (isRefusal(error, 'OOM'))
      this.earlySignals.send(() => !!this.failure && !this.loop.isStopped).catch(() => undefined);
    if (this.isLogged || isOutage(error)) return;
    this.isLogged = true;
    this.engine.runtime.reportError('relaying the outbox, whose rows wait meanwhile', error);
  }

  private noteSuccess(): void {
    if (this.isLogged) {
      this.engine.runtime.report({
        type: 'warning',
        message: 'The outbox is being relayed again.',
      });
    }
    [this.failure, this.isLogged] = [undefined, false];
  }
}
