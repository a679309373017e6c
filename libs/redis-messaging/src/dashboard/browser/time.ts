import { fromNow } from '../../wire/format.js';

const ZONED =
  /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(?:Z|UTC|([+-]\d\d):?(\d\d))$/i;

/** The browser's local time with its offset, which every field here and the command line accept. */
export function time(epoch: number): string {
  const offset = -new Date(epoch).getTimezoneOffset();
  // An id that another program chose may lie beyond the last date.
  const local = new Date(epoch + offset * 60_000).toJSON() as string | null;
  if (!local) return '–';
  const zone = new Date(Math.abs(offset) * 60_000).toJSON().slice(11, 16);
  return `${local.slice(0, -5).replace('T', ' ')} ${offset < 0 ? '-' : '+'}${zone}`;
}

/** When the entry with this id was added. */
export function timeOfId(id: string): string {
  return time(Number.parseInt(id));
}

/** A time with its zone as ISO text, or `undefined` where the text is none. */
export function parseTime(text: string): string | undefined {
  const [, day, clock, hours = '+00', minutes = '00'] = ZONED.exec(text.trim()) ?? [];
  // A Date would roll 30 February over into March.
  if (!day || !new Date(day).toJSON()?.startsWith(day)) return undefined;
  return new Date(`${day}T${clock}${hours}:${minutes}`).toJSON() ?? undefined;
}

/** Such as "in 3 h". A time that has come is "due". */
export function dueIn(epoch: number): string {
  return isAhead(epoch) ? fromNow(epoch) : 'due';
}

export function timeAndDistance(epoch: number): string {
  return isAhead(epoch) ? `${time(epoch)} (${fromNow(epoch)})` : time(epoch);
}

function isAhead(epoch: number): boolean {
  return epoch - Date.now() >= 1000;
}
