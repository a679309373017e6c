import type { Ending } from '../../../libs/redis-messaging/src/store/records.js';
import type {
  FencedWrite,
  Wait,
  Writer,
} from '../../../libs/redis-messaging/src/store/run-writes.js';
import { describeFailure } from '../../../libs/redis-messaging/src/wire/failure.js';
import { CANCELLATION } from '../../../libs/redis-messaging/src/wire/job.js';
import { Journal } from '../../../libs/redis-messaging/src/wire/journal.js';
import { planUndo } from '../../../libs/redis-messaging/src/workflow/undo-plan.js';
import { clock } from './clock.js';

const lineOf = (line: object) => `${JSON.stringify(line)}\n`;

/** Whether a cancel would have to leave a step that has an undo. Children don't count, since a cancel ends them. */
export function isPastReturn(lines: string) {
  const decision = { undoing: 'cancelled', attempts: 0, passes: 'none', error: CANCELLATION };
  const journal = new Journal(lines + lineOf(decision));
  for (const { name, children, generation } of journal.steps.values())
    if (children && generation === undefined) journal.steps.delete(name);
  return planUndo(journal).steps.length < journal.undoable(false).length;
}

/** What Redis keeps of one message, and what the scripts do with it. */
export class StoredMessage {
  lines = '';
  state: 'live' | 'letter' | 'done' | 'cancelled' = 'live';
  failures = 0;
  hasRun = false;
  isCancelled = false;
  /** When each signal is sent. */
  readonly signals = new Map<string, number>();
  /** The journal as it was after each change. */
  readonly history: string[] = [];
  /** Lines that came while it was a dead letter. */
  private lateLines = '';

  constructor(private readonly cancelChildren: () => void) {}

  get journal() {
    return new Journal(this.lines);
  }

  get isCancelDue() {
    return this.isCancelled && !this.journal.decision;
  }

  add(lines: string | object) {
    const text = typeof lines === 'string' ? lines : lineOf(lines);
    if (this.state === 'letter') this.lateLines += text;
    else if (text !== '') this.history.push((this.lines += text));
    return text;
  }

  write(write: FencedWrite & Writer) {
    this.add(write.notes);
    if (write.kind === 'check') return '';
    if (write.kind === 'children') return this.add(write.line);
    const name = JSON.parse(write.name);
    if (write.kind !== 'begin') return this.add({ [write.kind]: name });
    const [begin, threw] = [{ begin: name, generation: write.generation }, { threw: name }];
    const takesBack = write.hasThrown && write.generation === undefined && write.notes === '';
    if (!takesBack || !this.lines.endsWith(lineOf(begin) + lineOf(threw))) return this.add(begin);
    this.lines = this.lines.slice(0, -lineOf(threw).length);
    return lineOf(begin);
  }

  checkWaits(waits: readonly Wait[], notes: string) {
    this.add(notes);
    let written = '';
    const ends = waits.map((wait) => {
      if (wait.token || wait.since !== undefined) return { wait, at: this.endOf(wait) };
      const deadline = wait.deadline ?? clock.now + wait.delay!;
      const canTimeOut = wait.signals.length > 0 || undefined;
      const name = JSON.parse(wait.name);
      written += this.add({ wait: name, since: clock.now, until: deadline, canTimeOut });
      return { wait, at: this.endOf({ ...wait, deadline }) };
    });
    for (const { wait, at } of ends.sort((a, b) => a.at - b.at)) {
      if (at > clock.now) break;
      const name = JSON.parse(wait.name);
      const value = at === this.signals.get(wait.signals[0]!) ? 'signal' : undefined;
      if (wait.token && !wait.hasOutcomes) written += this.endedLine(wait.token);
      written += this.add(wait.token ? { joined: name } : { woke: name, value });
    }
    return written;
  }

  /** When a wait ends, as far as that is known. */
  endOf({ token, deadline, signals }: Wait): number {
    if (token) return JSON.parse(this.endedLine(token) ?? '{}').at ?? Infinity;
    return Math.min(deadline! + 1, ...signals.map((signal) => this.signals.get(signal)!));
  }

  giveUp({ reason, error, passes, isQuiet, causes = [] }: Ending) {
    const { decision } = this.journal;
    if (causes.length > 0) this.add({ blamed: causes });
    this.isCancelled ||= reason === 'cancelled';
    if (!decision && passes && /^\{"(begin|children)":/m.test(this.lines))
      return this.decide(reason, passes, error);
    if (this.isCancelled && decision && decision.undoing !== 'cancelled')
      this.decide('cancelled', passes ?? 'none');
    this.state = this.isCancelled || isQuiet ? 'cancelled' : 'letter';
    if (this.isUnsettled) this.state = 'letter';
  }

  get isUnsettled() {
    const { journal } = this;
    const hasOpenSet = [...journal.steps.values()].some(
      ({ children }) => children && !children.outcomes,
    );
    return hasOpenSet || journal.undoable(false).length > 0;
  }

  redrive() {
    const isMarked = !Journal.isPlain(this.lines) && !this.isCancelled;
    this.sendBack(isMarked ? lineOf({ redriven: true }) : '');
  }

  undoLetter(passes: 'none' | 'all') {
    this.isCancelled = true;
    this.sendBack('');
    this.decide('cancelled', passes);
  }

  private sendBack(mark: string) {
    Object.assign(this, { state: 'live', failures: 0, hasRun: true });
    this.add(mark + this.lateLines);
    this.lateLines = '';
  }

  private decide(undoing: string, passes: string, error: unknown = CANCELLATION) {
    this.add({ undoing, attempts: 0, passes, error: describeFailure(error) });
    this.failures = 0;
    this.cancelChildren();
  }

  private endedLine(token: string) {
    return this.lines.split(/(?<=\n)/).find((line) => line.startsWith(`{"ended":"${token}"`));
  }
}
