import { parseId } from '../wire/ids.js';
import { invalidOption, isObject, mustBe, text } from './checks.js';

/** An id from your own data, such as an order's: an integer, or text of up to 256 characters. */
export type OwnId = string | number | bigint;

/** What `submit` and `schedule` take to name a job or a schedule. */
export interface OwnIdOptions {
  /** Names it within its stream. A repeat adds nothing, and gives the first. Default: an id that is made for it. */
  id?: OwnId;
}

const LONGEST = 256;
const ENTRY_ID = /^\d+-\d+$/;

/** Whether an id has the form of an entry's, which no own id has. */
export function isEntryId(id: string): boolean {
  return ENTRY_ID.test(id);
}

/** Any id as text, with no space at either end. It may name nothing. */
export function idText(value: unknown, where: string): string {
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return String(value);
  if (typeof value === 'string') return text(value, where).trim();
  throw mustBe('an integer or text', value, where);
}

/** An entry's id or an own id. */
export function anyId(value: unknown, where: string): string {
  const id = idText(value, where);
  if (id !== '' && id.length <= LONGEST) return parseId(id)?.join('-') ?? id;
  throw mustBe(`an integer, or text of 1 to ${LONGEST} characters`, value, where);
}

export function ownId(value: unknown, where: string): string {
  const id = anyId(value, where);
  if (!isEntryId(id)) return id;
  throw invalidOption(
    `${where} is "${idText(value, where)}", which could be mistaken for an entry's id. Put a word in front, as in "order-${idText(value, where)}".`,
  );
}

/** Call it with the options as they were given. A missing variable must not pass for no id, or a repeat would run twice. */
export function checkIdBesideKeys(options: unknown, where: string): void {
  if (!isObject(options) || !('id' in options)) return;
  if (options.id === undefined) ownId(undefined, `${where}: "id"`);
  const other = ['dedupeKey', 'debounceKey'].find((key) => options[key] !== undefined);
  if (other)
    throw invalidOption(
      `${where}: "id" and "${other}" each say what a repeat is. Give one of them.`,
    );
}
