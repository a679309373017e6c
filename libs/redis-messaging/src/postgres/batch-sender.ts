import type { Engine } from '../engine.js';
import { isOwnError } from '../errors.js';
import { CallError } from '../redis/call-error.js';
import {
  type BatchName,
  type RelayedOperation,
  revisionIn,
  type Sending,
} from '../streams/relay-writer.js';
import { describeFailure } from '../wire/failure.js';
import type { StreamKeys } from '../wire/keys.js';
import { decodeMessage } from '../wire/message.js';
import type { OutboxRow, Refusal, RelayBatch, RelayStore, Target, View } from './relay-store.js';
import { asRepeat, channelPlace, decodeBody, operationOf } from './row-body.js';

/** Refusals that waiting won't cure. Any other error, a full Redis included, sets nothing aside. */
const FINAL_REFUSAL =
  /WRONGTYPE|^NAMECLASH|^TOOLARGE|^NOPERM.*\bkeys?\b|exhausted the last possible ID|invalid bulk length/;

/** The current batch, ready to be sent. */
interface Claim {
  readonly batch: RelayBatch;
  readonly rows: readonly OutboxRow[];
  readonly sending: Sending;
}

/** A batch's rows for one stream. */
interface StreamRows {
  readonly target: Target;
  readonly rows: OutboxRow[];
}

/** The rows of one stream that are to be set aside. */
interface Refused {
  readonly target: Target;
  readonly refusals: Refusal[];
}

/** Takes a batch from its claim to its end. Any relay can do so again, from any point. */
export class BatchSender {
  constructor(
    private readonly engine: Engine,
    private readonly store: RelayStore,
    /** Hears why a stream on a Cluster has to wait. */
    private readonly onStreamFailure: (error: unknown) => void,
  ) {}

  /** Makes rows the current batch, in the order of their ids, unless the view is outdated. */
  async claim(name: BatchName, rows: readonly OutboxRow[], view: View): Promise<Claim | undefined> {
    const range = [rows[0]!.id, rows.at(-1)!.id] as const;
    const batch = { ...name, range, streams: this.byStream(rows).map(({ target }) => target) };
    // First the deadline, and then the statement that shows the batch to be unfinished.
    const deadline = await this.engine.relayWriter.deadline();
    const claimed = await this.store.claim(batch, rows, view);
    const sending = { deadline, token: view.token, revision: view.revision + 1 };
    return claimed && { batch, rows: claimed, sending };
  }

  /** Finishes the current batch, which was left halfway, and releases it. */
  async resume(batch: RelayBatch, { token, revision }: View): Promise<void> {
    const deadline = await this.engine.relayWriter.deadline();
    const rows = await this.store.rowsOf(batch);
    if (await this.send({ batch, rows, sending: { deadline, token, revision } }))
      await this.store.release(batch);
  }

  /** Resumes each parked batch that has a master which answers again. */
  async resumeParked({ token }: View, isStopped: () => boolean): Promise<void> {
    const parked = await this.store.parked();
    const reached = await Promise.all(parked.map((batch) => this.reachesAny(batch)));
    for (const batch of parked.filter((_, index) => reached[index])) {
      const revision = isStopped() ? undefined : await this.store.unpark(batch, token);
      if (revision === undefined) return;
      await this.resume(batch, { token, revision });
    }
  }

  private async reachesAny({ streams }: RelayBatch): Promise<boolean> {
    const { relayWriter } = this.engine;
    const answers = streams.map(async (target) => relayWriter.reaches(this.keysOf(target)));
    // A name that a Cluster can't take is refused with no master.
    return (await Promise.all(answers.map((each) => each.catch(isFinal)))).includes(true);
  }

  /** Resolves to `false` if the batch was parked, by this relay or another. */
  async send({ batch, rows, sending }: Claim): Promise<boolean> {
    const refused: Refused[] = [];
    const failed = await this.failuresAmong(this.byStream(rows), async (each) => {
      refused.push({ target: each.target, refusals: await this.add(batch, sending, each) });
    });
    const waiting = failed.flatMap((each) => each.rows);
    // A publication follows the entries before it.
    if (failed.length > 0) waiting.push(...rows.filter(({ kind }) => kind === 'publish'));
    const unsent = new Set(waiting.map(({ id }) => id));
    const sent = rows.filter(({ id }) => !unsent.has(id));
    const ids = sent.map(({ id }) => id);
    // Even with no rows, since a person may have deleted them.
    if (
      await this.store.finish(
        batch,
        ids,
        refused.flatMap(({ refusals }) => refusals),
        [...unsent],
      )
    )
      this.announce(sent, refused);
    else if (await this.store.has(batch, ids)) return false;

    const open = failed.map(({ target }) => target);
    const openKeys = new Set(open.map((target) => this.keyOf(target)));
    const done = batch.streams.filter((target) => !openKeys.has(this.keyOf(target)));
    open.push(...(await this.failuresAmong(done, (target) => this.forget(batch, target))));
    if (open.length > 0) await this.store.park(batch, open);
    return open.length === 0;
  }

  /** Resolves to the streams whose step failed. A single server fails as a whole, so there it throws. */
  private async failuresAmong<Stream>(
    streams: readonly Stream[],
    step: (stream: Stream) => Promise<void>,
  ): Promise<Stream[]> {
    const failed: Stream[] = [];
    await Promise.all(
      streams.map((stream) =>
        step(stream).catch((error: unknown) => {
          if (!this.engine.runtime.server.isCluster) throw error;
          failed.push(stream);
          this.onStreamFailure(error);
        }),
      ),
    );
    return failed;
  }

  /** Goes by the key in Redis, since a stream has one receipt for the batch, under whichever name. */
  private byStream(rows: readonly OutboxRow[]): StreamRows[] {
    const streams = new Map<string, StreamRows>();
    for (const row of rows) {
      if (row.kind === 'publish') continue;
      const key = this.keyOf(row.target);
      if (!streams.has(key)) streams.set(key, { target: row.target, rows: [] });
      streams.get(key)!.rows.push(row);
    }
    return [...streams.values()];
  }

  private async add(
    batch: RelayBatch,
    sending: Sending,
    { target, rows }: StreamRows,
  ): Promise<Refusal[]> {
    const { entries, readable, unreadable } = readRows(rows);
    const refusals = refusalsOf(unreadable, "The row's body can't be read.");
    if (entries.length === 0) return refusals;
    try {
      const refused = await this.engine.relayWriter.send(
        this.keysOf(target),
        batch,
        sending,
        entries,
      );
      for (const [index, error] of refused) refusals.push({ id: readable[index]!.id, error });
      return refusals;
    } catch (error) {
      const revision = revisionIn(error);
      if (revision !== undefined) return this.restart(batch, revision);
      if (!isFinal(error)) throw error;
      return [...refusals, ...refusalsOf(readable, describeFailure(error).message)];
    }
  }

  /** The next turn sends the batch again, with its rows marked as ones that may have been sent before. */
  private async restart(batch: RelayBatch, revision: number): Promise<never> {
    await this.store.noteRestore(batch, revision);
    throw new Error(
      'The database has gone back to an earlier time, as after a restore or a failover. The rows that it holds now are sent as replays, whose steps are never undone.',
    );
  }

  private async forget(batch: RelayBatch, target: Target): Promise<void> {
    try {
      await this.engine.relayWriter.forget(this.keysOf(target), batch);
    } catch (error) {
      // A stream that was refused has no receipt.
      if (!isFinal(error)) throw error;
    }
  }

  /** Only the relay that deleted the rows gets here, so nothing is published twice. */
  private announce(rows: readonly OutboxRow[], refused: readonly Refused[]): void {
    const { runtime } = this.engine;
    for (const { target, refusals } of refused) {
      const cause = refusals.find(({ error }) => error)?.error;
      if (cause)
        runtime.report({ type: 'set-aside', stream: target[0], count: refusals.length, cause });
    }
    for (const row of rows) {
      if (row.kind !== 'publish') continue;
      this.publish(row).catch((error) => runtime.reportError('publishing from the outbox', error));
    }
  }

  private async publish({ target: [name, prefix], body }: OutboxRow): Promise<void> {
    const cipher = this.engine.runtime.cipherOf(channelPlace(name));
    const message = cipher.decrypt(decodeBody(body).fields[0]!);
    const codec = { encode: () => message, decode: decodeMessage };
    await this.engine.pubsub.publish({ kind: 'channel', name, prefix, codec, params: [] }, message);
  }

  private keyOf([name, prefix]: Target): string {
    return this.engine.runtime.prefixOf({ prefix }) + name;
  }

  private keysOf([name, prefix]: Target): StreamKeys {
    return this.engine.runtime.sourceOf({ kind: 'stream', name, prefix }).keys;
  }
}

/** `unreadable` also has the rows that follow such a row with its key. */
function readRows(rows: readonly OutboxRow[]): {
  entries: RelayedOperation[];
  readable: OutboxRow[];
  unreadable: OutboxRow[];
} {
  const [entries, readable, unreadable]: [RelayedOperation[], OutboxRow[], OutboxRow[]] = [
    [],
    [],
    [],
  ];
  const heldKeys = new Set<string | null>();
  for (const row of rows) {
    const body = heldKeys.has(row.orderingKey) ? undefined : row.decoded;
    if (body) entries.push(operationOf(row.mayBeRepeat ? asRepeat(body) : body, row.age, row.time));
    else if (row.orderingKey !== null) heldKeys.add(row.orderingKey);
    (body ? readable : unreadable).push(row);
  }
  return { entries, readable, unreadable };
}

function isFinal(error: unknown): boolean {
  // A name that a Cluster can't take, from a process on a single server.
  if (isOwnError(error) && error.code === 'INVALID_OPTION') return true;
  return (
    error instanceof CallError && error.sendState === 'refused' && FINAL_REFUSAL.test(error.message)
  );
}

/** Of the rows with one key, the first gets the error, and the others wait behind it. */
function refusalsOf(rows: readonly OutboxRow[], error: string): Refusal[] {
  const seen = new Set<string | null>();
  return rows.map(({ id, orderingKey }) => {
    const isFirst = orderingKey === null || !seen.has(orderingKey);
    seen.add(orderingKey);
    return { id, error: isFirst ? error : null };
  });
}
