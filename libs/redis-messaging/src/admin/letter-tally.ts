import { RedisMessagingError } from '../errors.js';
import type { ListedLetter } from './listed-letter.js';
import { quoted } from './wording.js';

/** What a redrive does with a letter, by how its message stopped. */
const REDRIVES = {
  fresh: 'would start from the top',
  kept: 'would go on from where they stopped',
  undone: 'would run their undone steps again, under new keys',
  cancelled: 'were cancelled, and would only try their undo again',
} as const;

/** Counts the letters of a redrive or a discard, and says what would become of them. */
export class LetterTally {
  /** The letters that the call would touch. */
  total = 0;
  /** How many of `total` have steps to undo, or children that had not ended. */
  unsettled = 0;
  /**
   * How many of `total` are locked letters that the call would unlock: children whose parent has
   * gone on.
   */
  unlocked = 0;
  /** The letters that the call leaves as they are. */
  readonly spared = { pastReturn: 0, withNoGroup: 0, locked: 0 };
  private readonly stops = new Map<string, number>();
  /** The names of the letters' steps that have no undo. Their work would stay in place. */
  readonly standing = new Set<string>();

  constructor(private readonly stream: string) {}

  add([, , , , , summary]: ListedLetter): void {
    const [stop, isUnsettled, , standing] = summary!;
    this.total++;
    this.unsettled += isUnsettled;
    this.stops.set(stop, (this.stops.get(stop) ?? 0) + 1);
    for (const name of JSON.parse(String(standing)) as string[])
      if (this.standing.size < 1000) this.standing.add(name);
  }

  ofRedrive(): string {
    const { unlocked, spared } = this;
    const sentences = [
      this.ofRuns(),
      unlocked > 0 &&
        `${unlocked} of them are children whose parent has gone on from their failure. If it had a fallback, the work would be done twice.`,
      spared.locked > 0 &&
        `${spared.locked} more stay locked, since they are children whose parent has gone on from their failure.`,
    ];
    return sentences.filter(Boolean).join(' ');
  }

  private ofRuns(): string {
    const letters = `${this.total} dead letter(s) of "${this.stream}"`;
    if (this.total === (this.stops.get('fresh') ?? 0))
      return `This would run ${letters} again, from their first attempt.`;
    const parts = Object.entries(REDRIVES).flatMap(([stop, words]) =>
      this.stops.has(stop) ? `${this.stops.get(stop)} ${words}` : [],
    );
    return `This would send ${letters} back to their group: ${parts.join('; ')}.`;
  }

  ofDiscard(undo: boolean | undefined): string {
    const { total, unsettled, standing } = this;
    const { pastReturn, withNoGroup } = this.spared;
    const sentences = [
      `This would delete ${total} dead letter(s) of "${this.stream}" for good.`,
      unsettled > 0 &&
        (undo
          ? `${unsettled} of them would end as cancelled, with their steps undone and their children cancelled.`
          : `${unsettled} of them have steps that would then never be undone, or children that would go on.`),
      undo &&
        standing.size > 0 &&
        `These steps have no undo, so whatever they did will stand: ${quoted([...standing])}.`,
      pastReturn > 0 &&
        `${pastReturn} more are past their point of no return, and stay. To undo those too, name their ids.`,
      withNoGroup > 0 && `${withNoGroup} more stay, since their group was removed and can't undo.`,
    ];
    return sentences.filter(Boolean).join(' ');
  }

  /** The error for a discard that covers unsettled letters and has no `undo` option. */
  undecided(): RedisMessagingError {
    return new RedisMessagingError(
      'STEPS_TO_UNDO',
      `${this.unsettled} of these ${this.total} dead letter(s) of "${this.stream}" have steps to undo, or children that had not ended. Nothing was deleted. Pass undo: true to undo their steps and cancel them, or undo: false to delete them and leave their work as it is.`,
    );
  }
}
