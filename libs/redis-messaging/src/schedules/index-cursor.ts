import { FIND_DUE } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { SCHEDULES } from '../wire/constants.generated.js';
import { pairsOf } from '../wire/fields.js';
import { scheduleIndexKey } from '../wire/keys.js';

export type Row = [name: string, time: string];
/** How many rows at the head of the index have been passed over, and the last of them. */
type Bookmark = readonly [count: number, last: string];
type DueReply = [rowsAndTimes: string[], nextDueIn: number | null, now: number, bookmark: Bookmark];

/** Some due rows, in the order of their times. */
export interface DuePage {
  readonly byStream: ReadonlyMap<string, Row[]>;
  readonly isFull: boolean;
  /** The ms until the first row after them is due. */
  readonly nextDueIn: number;
  /** Redis's clock, in epoch ms. */
  readonly now: number;
}

const START: Bookmark = [0, ''];
/** A stream with this many rows in a full page has a backlog. */
const BACKLOG_ROWS = 50;
const MAX_CURSORS = 4;
const READS_PER_TURN = 8;

/**
 * A place in the schedule index. The first cursor reads its head. If a stream has a backlog there,
 * a second cursor reads on past that stream's rows, so that they hold up no other stream, and so on.
 */
export class IndexCursor {
  next: IndexCursor | undefined;
  /** The streams that earlier cursors serve. */
  private readonly passedStreams = new Set<string>();
  /** How many rows of those streams have left the index, in all. */
  private removed = 0;
  private rewinds = 0;
  private hasStartedOver = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly depth: number = 0,
    private bookmark: Bookmark = START,
  ) {}

  /** Passing over rows is far cheaper than moving them, unless new rows keep sending the cursor back. */
  get readsPerTurn(): number {
    return this.hasStartedOver ? 1 : READS_PER_TURN;
  }

  /** Also passes over the `stalled` streams. */
  async read(stalled: ReadonlySet<string>): Promise<DuePage> {
    const { server, settings, skew } = this.runtime;
    const { rewinds, removed } = this;
    const [due, nextDueIn, now, bookmark] = await server.run<DueReply>(
      FIND_DUE,
      [scheduleIndexKey(settings.prefix)],
      [skew, ...this.bookmark, ...stalled, ...this.passedStreams],
    );
    const reached = lessRows(bookmark, this.removed - removed);
    this.hasStartedOver ||= reached[0] < this.bookmark[0];
    if (rewinds === this.rewinds) this.bookmark = reached;

    const byStream = new Map<string, Row[]>();
    for (const row of pairsOf(due.map(String))) {
      const stream = row[0].slice(row[0].indexOf(' ') + 1);
      if (!byStream.get(stream)?.push(row)) byStream.set(stream, [row]);
    }
    const isFull = due.length === 2 * SCHEDULES.ROWS_PER_LOOK;
    for (const [stream, rows] of isFull ? byStream : [])
      if (rows.length >= BACKLOG_ROWS) this.hideFromLater(stream);
    if (nextDueIn !== 0 && stalled.size === 0) this.next = undefined;
    return { byStream, isFull, nextDueIn: nextDueIn ?? Infinity, now };
  }

  /** A stream is no longer stalled, and its other rows may be before the bookmark. */
  rewindFor(stream: string): void {
    if (this.passedStreams.has(stream)) return;
    this.rewinds++;
    this.bookmark = START;
    this.next?.rewindFor(stream);
  }

  /** Call it as the removal is sent. An exact count lets the script tell that a row has come before the bookmark. */
  noteRemoval(stream: string, rows: number): void {
    if (this.passedStreams.has(stream)) {
      this.removed += rows;
      this.bookmark = lessRows(this.bookmark, rows);
    }
    this.next?.noteRemoval(stream, rows);
  }

  /** This cursor moves the stream's backlog, so later ones pass over it. */
  private hideFromLater(stream: string): void {
    if (this.depth + 1 === MAX_CURSORS) return;
    this.next ??= new IndexCursor(this.runtime, this.depth + 1, this.bookmark);
    for (let later: IndexCursor | undefined = this.next; later; later = later.next)
      for (const each of [stream, ...this.passedStreams]) later.passedStreams.add(each);
  }
}

function lessRows([count, last]: Bookmark, rows: number): Bookmark {
  return [Math.max(count - rows, 0), last];
}
