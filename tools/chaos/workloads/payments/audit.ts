import type { AppProcess } from '../../app-process.js';
import type { Fleet } from '../../fleet.js';
import { Kind, type LedgerRecord, packId } from '../../ledger.js';
import type { Report } from '../../report.js';
import type { Topology } from '../../topologies/topology.js';
import { Crashes } from '../crashes.js';
import { type Letter, readEntries, readLetters, readMarks, readUnfinished } from '../redis-view.js';
import type { Audit } from '../workload.js';
import { CHARGING, DEAD_LETTERS, GROUPS, isDoomed, LAYOUT, paymentOf, STREAM } from './plan.js';
import { type Sighting, Story } from './story.js';

const FIGURES: ReadonlyMap<Kind, string> = new Map([
  [Kind.PaymentScheduled, 'payments: scheduled'],
  [Kind.PaymentExpired, 'payments: expiries'],
  [Kind.StepRan, 'payments: steps run'],
  [Kind.StepResolved, 'payments: steps run or read back'],
  [Kind.LetterHandled, 'payments: letters handled'],
]);

export class PaymentAudit implements Audit {
  private readonly sightings: Sighting[] = [];
  private readonly crashes: Crashes;

  constructor(
    private readonly topology: Topology,
    private readonly fleet: Fleet,
  ) {
    this.crashes = new Crashes(fleet);
  }

  read(record: LedgerRecord, app: AppProcess): void {
    const { kind } = record;
    if (kind >= Kind.PaymentSending && kind <= Kind.LetterHandled) {
      this.sightings.push({ ...record, app });
    }
  }

  async watch(): Promise<void> {
    this.crashes.note(await readMarks(await this.topology.clientFor(STREAM), LAYOUT));
  }

  /** Waiting schedules and step results are keys with no expiry, which the trial looks for. */
  async leftovers(): Promise<string[]> {
    const client = await this.topology.clientFor(STREAM);
    return [
      ...(await readUnfinished(client, STREAM, this.fleet)),
      ...(await readUnfinished(client, DEAD_LETTERS, this.fleet)),
    ];
  }

  async check(report: Report): Promise<void> {
    const owners = new Map<number, Story>();
    for (const story of await this.stories(report.seed)) {
      const { message, way, nature } = story.payment;
      const violations = [
        ...story.violations(),
        ...story.letters.flatMap((letter) => [...this.violationsOf(letter, story)]),
      ];
      for (const { value: key } of story.all(Kind.StepRan)) {
        if ((owners.get(key) ?? story) !== story) violations.push("another's step key");
        owners.set(key, story);
      }
      for (const kind of violations)
        report.violation(kind, `payment ${message}, ${way}, ${nature}`);

      const added = story.all(Kind.PaymentAdded).length;
      report.count('payments: entries', story.entries.length);
      report.count('payments: repeats deduped', Math.max(0, added - 1));
      report.count('payments: cancelled', Number(story.wasCancelled));
      report.count('payments: dead letters', story.letters.length);
      for (const [kind, figure] of FIGURES) report.count(figure, story.all(kind).length);
    }
  }

  private async stories(seed: number): Promise<Iterable<Story>> {
    const client = await this.topology.clientFor(STREAM);
    const stories = new Map<number, Story>();
    const storyOf = (message: number): Story => {
      if (!stories.has(message)) stories.set(message, new Story(paymentOf(seed, message)));
      return stories.get(message)!;
    };
    const byId = new Map<number, number>();
    for (const entry of await readEntries(client, STREAM)) {
      storyOf(entry.message!).entries.push(entry);
      byId.set(packId(entry.id), entry.message!);
    }
    for (const letter of await readLetters(client, LAYOUT)) {
      storyOf(byId.get(packId(letter.entryId))!).letters.push(letter);
    }
    for (const sighting of this.sightings) {
      const { kind, message, value } = sighting;
      storyOf(kind === Kind.PaymentExpired ? byId.get(value)! : message).sightings.push(sighting);
    }
    return stories.values();
  }

  private *violationsOf(letter: Letter, story: Story): Generator<string> {
    const { id, group, reason } = letter;
    const isEarned = this.crashes.isEarned(letter, isDoomed(story.payment));
    if (!isEarned) yield `'${reason}' without cause in ${GROUPS[group]}`;

    const wasHandled = story.all(Kind.LetterHandled).some(({ value }) => value === packId(id));
    if (group === CHARGING && !wasHandled) yield 'a dead letter was never handled';
    if (group !== CHARGING && wasHandled) yield "another group's letter was handled";
  }
}
