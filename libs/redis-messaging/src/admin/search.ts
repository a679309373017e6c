import { performance } from 'node:perf_hooks';
import { Source } from '../contracts/source.js';
import type { Cipher } from '../encryption/cipher.js';
import { entryIdOf } from '../jobs/find-job.js';
import { invalidOption, mustBe } from '../options/checks.js';
import { isEntryId } from '../options/own-id.js';
import { SEARCH } from '../redis/scripts.generated.js';
import { Runtime } from '../runtime.js';
import { type CopyStore, copyStoresOf } from '../store/copies.js';
import { describeStream } from '../store/stream-counts.js';
import { readLetter } from '../wire/dead-letter.js';
import { inspect } from '../store/inspect.js';
import { presentEntry, StreamEntry } from '../wire/entry.js';
import { Fields, RawEntry, Written } from '../wire/fields.js';
import { compareIds, parseId, timeOf } from '../wire/ids.js';
import { StreamKeys } from '../wire/keys.js';
import { describeMessage } from './message-details.js';
import { notFound } from './not-found.js';
import { GroupOutcome, locate } from './outcomes.js';
import { CheckedFindQuery } from './queries.js';
import { readScheduled, readUpcoming, UpcomingMessage } from './upcoming.js';

/** A message that a search has found. */
export interface FoundMessage<Payload = unknown> extends StreamEntry<Payload> {
  /** A `'listed'` job is still in its queue's list, and has no id. A schedule's `id` is the one for `cancelSchedule`. */
  readonly kind: 'message' | 'listed' | UpcomingMessage['kind'];
  /** When it was added, or when a schedule is due. */
  readonly time: Date | undefined;
  /** The message's outcome in each group. It is empty unless `kind` is `'message'`. */
  readonly groups: GroupOutcome[];
}

/** How far a search has come. */
export interface SearchProgress {
  /** The messages that it has looked at, also in earlier calls. */
  readonly searched: number;
  /** About how many there are in all. */
  readonly total: number;
}

/** What one call of `find` has found. */
export interface SearchResult<Payload = unknown> extends SearchProgress {
  readonly matches: FoundMessage<Payload>[];
  /** Pass it as `after` to go on. It is `undefined` once everything has been searched. */
  readonly next: string | undefined;
}

/** What a search looks for. An entry matches if it has the `id` and the `key`, and also has any of the `texts` or has `orKey`. */
interface Criteria {
  readonly id?: string | undefined;
  readonly key?: string | undefined;
  readonly orKey?: string | undefined;
  /** The texts to find, with their ASCII letters in lower case. */
  readonly texts?: readonly string[] | undefined;
  /** The range of ids. */
  readonly first: string;
  readonly last: string;
}

type SearchReply = [cursor: string | null, seen: number, matches: Candidate[]];

/**
 * A possible match. `unsearched` has the indexes in `fields` of the values that Lua did not search,
 * because they are encrypted or too large. If there are any, the entry matches only if one of those
 * values contains a text.
 */
type Candidate = [id: string, fields: Fields, unsearched: number[]];

/** How a key stores its messages. */
type SearchForm = 'entries' | 'scheduled' | 'list' | CopyStore['form'];

interface Area {
  readonly key: string;
  readonly form: SearchForm;
}

const SIZE_COMMANDS: Record<SearchForm, string> = {
  entries: 'xlen',
  letters: 'xlen',
  scheduled: 'hlen',
  suspended: 'hlen',
  list: 'llen',
};

/**
 * The index of the Redis key to search next, the position in that key, and how many messages have
 * been searched.
 */
type Cursor = [area: number, position: string, searched: number];

/** By default, a call returns once it has about this many matches. */
export const MATCHES = 25;
const LAST_ID = '18446744073709551615-18446744073709551615';

/** A string, a separator or spaces. A string that was cut off runs to the end. */
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"?|[:,]|\s+/g;

export async function search(
  runtime: Runtime,
  source: Source,
  query: CheckedFindQuery,
): Promise<SearchResult> {
  const { redis } = runtime;
  const { keys } = source;
  const { limit = MATCHES, within = Infinity, after, signal, onProgress } = query;
  const criteria = criteriaOf({
    ...query,
    id: query.id && (await storedIdOf(runtime, keys, query.id)),
  });
  // With no `encryption` option, an encrypted payload must throw. Otherwise the search would report
  // no match for payloads that it could not read.
  const cipher = runtime.settings.encryption
    ? runtime.cipherOf(keys).lenient
    : runtime.cipherOf(keys);
  const job = await jobNamedByTerm(runtime, source, query);
  const areas = await areasOf(runtime, keys);
  const sizes = await Promise.all(
    areas.map(({ key, form }) => redis.call<number>(key, SIZE_COMMANDS[form], [key])),
  );
  const total = sizes.reduce((sum, size) => sum + size, 0);
  const deadline = performance.now() + within;

  let [area, position, searched] = cursorOf(after);
  const entries = new Map<string, Fields>();
  const others: FoundMessage[] = job && after === undefined ? [job] : [];
  const room = (): number => limit - entries.size - others.length;
  do {
    const { key, form } = areas[area] ?? {};
    if (!key || !form || signal?.aborted) break;
    const [next, seen, candidates] = await redis.run<SearchReply>(
      SEARCH,
      [key, keys.stream],
      [form, position, Math.max(room(), 1), JSON.stringify(criteria)],
    );
    const matches = matchesAmong(candidates, criteria, cipher);
    if (form === 'scheduled')
      others.push(...(await schedulesAmong(runtime, source, matches, query)));
    else if (form === 'list') others.push(...listedAmong(runtime, source, matches, query));
    else
      for (const [id, fields] of matches.filter(([id]) => id !== job?.id))
        entries.set(id, form === 'letters' ? readLetter(fields).fields : fields);
    [area, position, searched] = [next ? area : area + 1, next ?? '', searched + seen];
    onProgress?.({ searched, total: Math.max(total, searched) } satisfies SearchProgress);
  } while (room() > 0 && performance.now() < deadline);

  const located = await locate(runtime, keys, [...entries.keys()], {});
  const messages = [...entries].map(([id, fields], index): FoundMessage => ({
    ...presentEntry(id, inspect(runtime, source, fields)),
    kind: 'message',
    time: timeOf(id),
    groups: located[index]!.map(({ outcome }) => outcome),
  }));
  const next = area < areas.length ? `${area}/${position}/${searched}` : undefined;
  return { matches: [...others, ...messages], next, searched, total: Math.max(total, searched) };
}

/** The id under which Redis has the job or the schedule with this own id. Any other id stays as it is. */
async function storedIdOf(runtime: Runtime, keys: StreamKeys, id: string): Promise<string> {
  const entryId = await entryIdOf(runtime, keys, id);
  return entryId ?? (await readScheduled(runtime, keys, id))?.[0] ?? id;
}

/** The job whose own id is the `term`, if nothing else narrows the search. It needs no search, so it comes first. */
async function jobNamedByTerm(
  runtime: Runtime,
  source: Source,
  { term, id, key, from, to, signal }: CheckedFindQuery,
): Promise<FoundMessage | undefined> {
  if (term === undefined || isEntryId(term) || (id ?? key ?? from ?? to)) return undefined;
  const entryId = await entryIdOf(runtime, source.keys, term);
  const message = entryId && (await describeMessage(runtime, source, entryId, signal));
  if (!message) return undefined;
  const { addedAt: time, groups, expiresAt: _expiresAt, ...envelope } = message;
  return { ...presentEntry(entryId, envelope), kind: 'message', time, groups };
}

async function areasOf({ redis }: Runtime, keys: StreamKeys): Promise<Area[]> {
  const { groups, exists } = await describeStream(redis, keys);
  const others = [keys.deadLetters, keys.scheduled, ...(keys.list ? [keys.list] : [])];
  if (!exists && !(await redis.call<number>(keys.stream, 'exists', others)))
    throw notFound(keys.name, undefined, []);
  return [
    keys.list ? { key: keys.list, form: 'list' } : { key: keys.scheduled, form: 'scheduled' },
    { key: keys.stream, form: 'entries' },
    ...groups.flatMap((group) => copyStoresOf(keys, group)),
    { key: keys.deadLetters, form: 'letters' },
  ];
}

function cursorOf(after: string | undefined): Cursor {
  if (after === undefined) return [0, '', 0];
  const [, area, position, searched] = /^(\d+)\/(\(\d+-\d+|\d*)\/(\d+)$/.exec(after.trim()) ?? [];
  if (position === undefined)
    throw mustBe('the "next" of an earlier call', after, 'RedisMessagingAdmin.find: "after"');
  return [Number(area), position, Number(searched)];
}

function criteriaOf({
  term,
  id,
  key,
  text,
  inPayloads = true,
  from,
  to,
}: CheckedFindQuery): Criteria {
  if ((term ?? id ?? key ?? text ?? from ?? to) === undefined)
    throw invalidOption(
      'RedisMessagingAdmin.find: give a "term", an "id", a "key", a "text" or a time.',
    );
  if (term !== undefined && text !== undefined)
    throw invalidOption(
      'RedisMessagingAdmin.find: a "term" is looked for in payloads too, so leave out "text".',
    );
  if (text !== undefined && !inPayloads)
    throw invalidOption('Payloads are not searched here. Look for an id or a key.');
  // A term counts as an entry id only if it starts with a 13-digit timestamp. An order number such
  // as 2024-17 has a hyphen too.
  const exact = id ?? (term !== undefined && /^\d{13}-\d+$/.test(term) ? term : undefined);
  const words = text ?? (term === exact ? undefined : term);
  const entryId = exact !== undefined && parseId(exact) ? exact : undefined;
  return {
    id: exact,
    key,
    orKey: text === undefined ? words : undefined,
    texts: words === undefined ? undefined : inPayloads ? spellingsOf(words) : [],
    first:
      [entryId, from]
        .filter((bound) => bound !== undefined)
        .sort(compareIds)
        .at(-1) ?? '0-0',
    last: [entryId, to].filter((bound) => bound !== undefined).sort(compareIds)[0] ?? LAST_ID,
  };
}

/**
 * The ways in which a payload may spell the text. JSON that was copied from the dashboard has
 * different whitespace than the stored payload.
 */
function spellingsOf(text: string): string[] {
  const layouts = /"\s*:/.test(text)
    ? ['', ' '].map((space) =>
        text
          .replace(JSON_TOKEN, (token) => {
            if (token.startsWith('"')) return token;
            return token.trim() && token + space;
          })
          .trim(),
      )
    : [];
  return [...new Set([text, ...layouts].flatMap(escapesOf))];
}

/** Lua lowers only ASCII letters, and a payload may hold the text as it is or escaped as JSON. */
function escapesOf(text: string): string[] {
  const lower = text.toLowerCase();
  const cases = [
    text,
    lower,
    text.toUpperCase(),
    lower.replace(/(?<!\p{L})\p{L}/gu, (first) => first.toUpperCase()),
  ];
  const spellings = cases.flatMap((each) => {
    const json = JSON.stringify(each).slice(1, -1);
    const ascii = json.replace(
      /[\x80-\uffff]/g,
      (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
    );
    return [each, json, ascii];
  });
  return spellings.map(lowerAscii);
}

function lowerAscii(text: string): string {
  return text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

function matchesAmong(
  candidates: readonly Candidate[],
  { texts = [] }: Criteria,
  cipher: Cipher,
): RawEntry[] {
  const hasText = (name: Written, value: Written): boolean => {
    const lower = cipher.decrypt(value).toString().toLowerCase();
    const member = `"${name.toString().toLowerCase()}":"${lower}"`;
    return texts.some((text) => (text.includes('":') ? member : lower).includes(text));
  };
  return candidates
    .filter(
      ([, fields, unsearched]) =>
        unsearched.length === 0 ||
        unsearched.some((index) => hasText(fields[index - 1]!, fields[index]!)),
    )
    .map(([id, fields]) => [id, fields]);
}

async function schedulesAmong(
  runtime: Runtime,
  source: Source,
  matches: RawEntry[],
  { from, to }: CheckedFindQuery,
): Promise<FoundMessage[]> {
  const upcoming = await readUpcoming(
    runtime,
    source,
    matches.map(([id]) => id),
  );
  const isInRange = (time: Date | undefined): boolean =>
    (!from || (time !== undefined && time >= timeOf(from))) &&
    (!to || (time !== undefined && time <= timeOf(to)));
  return upcoming
    .filter(({ dueAt }) => isInRange(dueAt))
    .map(({ dueAt, ...rest }) => ({ ...rest, time: dueAt, groups: [] }));
}

function listedAmong(
  runtime: Runtime,
  source: Source,
  matches: RawEntry[],
  { from, to }: CheckedFindQuery,
): FoundMessage[] {
  if (from ?? to) return [];
  return matches.map(([, fields]) => ({
    ...presentEntry('', inspect(runtime, source, fields)),
    kind: 'listed',
    time: undefined,
    groups: [],
  }));
}
