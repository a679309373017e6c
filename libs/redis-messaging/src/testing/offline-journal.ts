import type { FencedWrite, Wait, Writer } from '../store/run-writes.js';
import { CANCELLATION } from '../wire/job.js';
import type { JournalLine } from '../wire/journal-lines.js';
import { Journal } from '../wire/journal.js';
import { parseJson } from '../wire/parse-json.js';
import { isBackoff } from '../wire/step-record.js';
import type { Outcomes } from './given-steps.js';

/** A journal in memory, and what the scripts do with one. A wait ends only if the test has written its outcome. */
export class OfflineJournal {
  /** @param written Each is stored once the handler reaches its name. */
  constructor(
    public lines: string,
    private readonly written: Outcomes,
  ) {
    const { steps } = this.read();
    for (const name of written.keys()) if (steps.get(name)?.wait) this.wake(name);
  }

  read(): Journal {
    return new Journal(this.lines);
  }

  add(line: JournalLine): string {
    const text = `${JSON.stringify(line)}\n`;
    this.lines += text;
    return text;
  }

  /** Returns the outcome that the test wrote for this name. Unset if it wrote none. */
  standInFor(name: string): (() => unknown) | undefined {
    const json = this.written.get(name);
    return json === undefined ? undefined : () => (json === '' ? undefined : parseJson(json));
  }

  write(write: FencedWrite & Writer): string {
    this.lines += write.notes;
    if (write.kind === 'check') return '';
    if (write.kind === 'children') return this.add(JSON.parse(write.line) as JournalLine);
    const generation = write.kind === 'begin' ? write.generation : undefined;
    return this.add({ [write.kind]: JSON.parse(write.name), generation } as JournalLine);
  }

  /** Waits end in the order in which their outcomes were written. A step's backoff ends at once. */
  checkWaits(waits: readonly Wait[], notes: string): string {
    const from = (this.lines += notes).length;
    const open = new Map(waits.map((wait) => [JSON.parse(wait.name) as string, wait]));
    for (const [name, { token, since, signals }] of open) {
      if (token || since !== undefined) continue;
      this.add({ wait: name, since: 0, until: 0, ...(signals.length > 0 && { canTimeOut: true }) });
    }
    const { steps } = this.read();
    for (const name of [...this.written.keys(), ...[...open.keys()].filter(isBackoff)]) {
      if (!open.get(name)?.token) {
        if (open.has(name)) this.wake(name);
        continue;
      }
      const { generation = 0 } = steps.get(name)!;
      this.add({ done: name, generation, value: this.standInFor(name)!() });
    }
    return this.lines.slice(from);
  }

  /** Children whose outcome the test wrote count as a step with that result, so their set must go. */
  dropEndedSets(): void {
    for (const { children, endedAt } of this.read().steps.values()) {
      if (children && endedAt && !children.outcomes)
        this.lines = this.lines.replace(`${JSON.stringify(children.set)}\n`, '');
    }
  }

  cancelChildren(): void {
    for (const { children } of this.read().steps.values()) {
      if (!children || children.outcomes) continue;
      const outcomes = Array.from(
        { length: children.set.total },
        () => ({ reason: 'cancelled', error: CANCELLATION }) as const,
      );
      this.add({ ended: children.set.children, outcomes });
    }
  }

  private wake(name: string): void {
    this.add({ woke: name, value: this.standInFor(name)?.() });
  }
}
