import { compareIds } from './ids.js';

/** What a group stores to make its step keys unique. lua/store/salts.lua explains each member. */
export interface SaltRecord {
  readonly salt: string;
  readonly switches: string;
  readonly reused_up_to?: string;
  readonly life_salt?: string;
  readonly has_survivors?: string;
}

/** Says which salt goes into the keys of a group's entries. */
export class Salts {
  static readonly NONE: Salts = new Salts({ salt: '', switches: '' });
  private readonly switches: readonly string[];

  constructor(private readonly record: SaltRecord) {
    this.switches = record.switches.split(' ').filter(Boolean);
  }

  /** The salt of the first entry that had this id. It is `''` if an older release may have run it. */
  firstOf(id: string): string {
    const passed = this.switches.findLastIndex((each) => isAfter(id, each)) + 1;
    return passed % 2 === 1 ? this.record.salt : '';
  }

  /**
   * The salt of a message whose id was also used in an earlier life of the stream.
   *
   * @param hasLeftStream It was redriven or woken, so it may itself be from that life.
   */
  reusedOf(id: string, hasLeftStream: boolean): string | undefined {
    const { reused_up_to: upTo, life_salt: salt, has_survivors: hasSurvivors } = this.record;
    if (upTo === undefined || isAfter(id, upTo)) return undefined;
    return hasLeftStream && hasSurvivors === '1' ? undefined : salt;
  }
}

/** Each message with steps comes by here, and most differ in their time, which is quick to compare. */
function isAfter(id: string, other: string): boolean {
  return (Number.parseInt(id, 10) - Number.parseInt(other, 10) || compareIds(id, other)) > 0;
}
