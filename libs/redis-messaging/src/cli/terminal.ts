import { performance } from 'node:perf_hooks';
import { createInterface } from 'node:readline';
import { styleText } from 'node:util';
import { printable } from '../wire/printable.js';
import { toJson } from './format.js';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';

/** Text to show. Its style travels beside it, so that all text can be escaped. */
export type Span = string | readonly [style: Style, text: string];

/** A table's cell. Numbers are aligned to the right. */
export type Cell = Span | number | readonly [style: Style, count: number];

/** Texts by their label. */
export type Fields = Readonly<Record<string, string | false | undefined>>;

const REDRAW_PERIOD = 100;
const LOG_PERIOD = 2000;
const LABEL_WIDTH = 12;
const CLEAR_LINE = '\r\u001b[K';

/**
 * The only way out of the program. Results go to stdout, and all else to stderr.
 * Every character is escaped here, so no command can let a payload steer the terminal.
 */
export class Terminal {
  private readonly stopping = new AbortController();
  private progressDueAt = 0;
  private showsProgress = false;

  constructor(readonly isJson: boolean) {
    process.stdout.on('error', (error: NodeJS.ErrnoException) => {
      // A reader that has seen enough, as "head" does, is no failure. A full disk is.
      if (error.code !== 'EPIPE' && !this.stopping.signal.aborted) {
        this.note(`The output can't be written: ${error.message}`);
        process.once('exit', () => void (process.exitCode = 1));
      }
      this.stopping.abort();
    });
    process.stderr.on('error', () => undefined);
  }

  /** From now on Ctrl-C aborts this signal, and no longer ends the process. So does a closed stdout. */
  interruption(): AbortSignal {
    // Not "once": npx forwards the signal that the terminal has sent already.
    for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => this.stopping.abort());
    return this.stopping.signal;
  }

  /** Prints `value` for a script, or lets `show` print it for a person. */
  result(value: unknown, show: () => void): void {
    if (this.isJson) this.line(toJson(value));
    else show();
  }

  line(...spans: Span[]): void {
    this.write(process.stdout, spans);
  }

  note(...spans: Span[]): void {
    this.write(process.stderr, spans);
  }

  table(headings: readonly string[], rows: readonly (readonly Cell[])[]): void {
    const contentOf = (cell: Cell): string | number => (typeof cell === 'object' ? cell[1] : cell);
    const textOf = (cell: Cell): string => printable(contentOf(cell).toLocaleString('en-US'));
    const all = [headings.map<Cell>((heading) => ['dim', heading]), ...rows];
    const columns = headings.map((_heading, column) => ({
      width: all.reduce((most, row) => Math.max(most, textOf(row[column]!).length), 0),
      isNumeric: rows.some((row) => typeof contentOf(row[column]!) === 'number'),
    }));
    for (const row of all) {
      const spans = row.map<Span>((cell, column) => {
        const { width, isNumeric } = columns[column]!;
        const text = isNumeric ? textOf(cell).padStart(width) : textOf(cell);
        const padded = column < row.length - 1 ? text.padEnd(width + 2) : text;
        return typeof cell === 'object' ? [cell[0], padded] : padded;
      });
      this.line(...spans);
    }
  }

  /** A table after a blank line, or nothing where there are no rows. */
  subtable(headings: readonly string[], rows: readonly (readonly Cell[])[]): void {
    if (rows.length === 0) return;
    this.line();
    this.table(headings, rows);
  }

  /** Labelled values. Those that are unset or empty are left out. */
  fields(values: Fields): void {
    for (const [label, text] of Object.entries(values)) {
      // Further lines are indented, so that none can pass for a field.
      for (const [index, line] of (text ? text.split('\n') : []).entries())
        this.line(['dim', (index === 0 ? label : '').padEnd(LABEL_WIDTH)], line);
    }
  }

  /** One line that is redrawn on a terminal, and an occasional line in a log. */
  progress(text: string): void {
    const { isTTY } = process.stderr;
    const period = isTTY ? REDRAW_PERIOD : LOG_PERIOD;
    this.progressDueAt ||= performance.now() + period;
    if (performance.now() < this.progressDueAt) return;
    this.progressDueAt = performance.now() + period;
    if (!isTTY) return this.note(text);
    process.stderr.write(CLEAR_LINE + printable(text));
    this.showsProgress = true;
  }

  get canAsk(): boolean {
    return Boolean(process.stdin.isTTY && process.stderr.isTTY);
  }

  /** Anything but a yes is a no. */
  async ask(question: string): Promise<boolean> {
    process.stderr.write(`${printable(question)} [y/N] `);
    const answers = createInterface({ input: process.stdin });
    const { done, value = '' } = await answers[Symbol.asyncIterator]().next();
    answers.close();
    if (done) this.note();
    return /^y(es)?$/i.test(String(value).trim());
  }

  private write(stream: NodeJS.WriteStream, spans: readonly Span[]): void {
    if (this.showsProgress) process.stderr.write(CLEAR_LINE);
    this.showsProgress = false;
    const hasColors = stream.isTTY && stream.hasColors();
    const paint = (span: Span): string => {
      if (typeof span === 'string') return printable(span);
      return hasColors
        ? styleText(span[0], printable(span[1]), { validateStream: false })
        : printable(span[1]);
    };
    stream.write(`${spans.map(paint).join('')}\n`);
  }
}
