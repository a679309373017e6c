import { createHash } from 'node:crypto';

/** An error's text, split into what makes it this kind of error and the ids in between. */
export interface Cause {
  readonly id: string;
  /** One more than there are `values`: the text before, between and after them. */
  readonly fixed: readonly string[];
  readonly values: readonly string[];
}

const WORD = /[\w-]+/g;
/** A name in front of a number, as in `order-17` or `HTTP_503`. */
const NAME_BEFORE_NUMBER = /^[a-z][a-z_-]*[_-](?=\d+$)/i;
const HTTP_STATUS = /^(20[0-6]|30[0-8]|4[01]\d|42\d|431|451|499|50\d|51[01]|52\d|530)$/;
/** As MongoDB and Prisma write theirs. */
const LETTERED_CODE = /^(E\d{5}|P\d{4})$/;
const BEFORE_CODE =
  /(status|code|errno|error|declined|reason|sqlstate|http|answered|(?<![a-z])ora)["':= (_-]*$/i;
const BEFORE_ID =
  /([#/$]|\d[.,:]|(?<![a-z])(account|after|amount|attempt|customer|id|invoice|item|job|line|number|order|payment|position|product|row|tenant|user)([ _-]|(id|(?<=id))["':= ]+))$/i;
const AFTER_QUANTITY = /^([.,:]\d| ?(ms|s|seconds|bytes)\b)/;

/** `error` is a dead letter's stored error, which needs no stack. */
export function causeOf(reason: string, error: string): Cause {
  const [name, text] = readError(error);
  const fixed: string[] = [];
  const values: string[] = [];
  let end = 0;
  for (const { 0: word, index } of text.matchAll(WORD)) {
    if (!/\d/.test(word)) continue;
    const value = word.replace(NAME_BEFORE_NUMBER, '');
    const stop = index + word.length;
    const start = stop - value.length;
    const before = text.slice(Math.max(start - 20, 0), start);
    if (isCode(before, value, text.slice(stop, stop + 10))) continue;
    fixed.push(text.slice(end, start));
    values.push(value);
    end = stop;
  }
  fixed.push(text.slice(end));
  fixed[0] = `${name}: ${fixed[0]}`;
  const hash = createHash('sha256').update(JSON.stringify([reason, fixed]));
  return { id: hash.digest('hex').slice(0, 12), fixed, values };
}

/** In doubt a number is a code: two causes for one error cost a click, and the reverse costs letters. */
function isCode(before: string, value: string, after: string): boolean {
  if (LETTERED_CODE.test(value)) return true;
  if (BEFORE_CODE.test(before)) return value.length <= 6;
  return HTTP_STATUS.test(value) && !BEFORE_ID.test(before) && !AFTER_QUANTITY.test(after);
}

/** Another program may have written the letter, so the error can be any text. */
function readError(stored: string): [name: string, text: string] {
  try {
    const { name, message, cause } = JSON.parse(stored) as Record<string, unknown>;
    if (typeof name !== 'string' || typeof message !== 'string') return ['Error', stored];
    return [name, typeof cause === 'string' ? `${message} (${cause})` : message];
  } catch {
    return ['Error', stored];
  }
}

/** The text that the errors of one cause share, with examples wherever they differ. */
export class CauseLabel {
  /** Up to three different values for each place. The third only says that there are more. */
  private readonly examples: string[][];

  constructor(private readonly first: Cause) {
    this.examples = first.values.map((value) => [value]);
  }

  add({ values }: Cause): void {
    for (const [place, value] of values.entries()) {
      const seen = this.examples[place]!;
      if (seen.length < 3 && !seen.includes(value)) seen.push(value);
    }
  }

  toString(): string {
    const shown = this.examples.map(([first, second, third]) =>
      second === undefined ? first : `<${first}, ${second}${third ? ', …' : ''}>`,
    );
    return this.first.fixed.map((text, place) => text + (shown[place] ?? '')).join('');
  }
}
