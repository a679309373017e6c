import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { encode, messageOf, type Query, searchesText } from '../api.js';
import { goTo, route } from '../route.js';
import { parseTime, time } from '../time.js';
import { Matches } from './matches.js';

const EXAMPLE_TIME = time(Date.now());
const TERM_LABEL = searchesText
  ? 'An id, a key, or text in the payload'
  : 'An id or a key. Payloads are encrypted.';
const FIELDS = [
  { name: 'term', label: TERM_LABEL, isTime: false },
  { name: 'key', label: 'Only with this key', isTime: false },
  { name: 'from', label: 'From', isTime: true },
  { name: 'to', label: 'To', isTime: true },
] as const;

/** The search is in the address, so that it has a link and Back returns to it. With no stream there, it covers all. */
export function Find(): VNode {
  const here = route();
  const { stream, view, tab, group } = here;
  const [searches, setSearches] = useState(0);
  const submit = (form: HTMLFormElement): void => {
    const typed = new FormData(form) as Iterable<[string, string]>;
    // A key that a link gave goes as it is, and anything typed without stray spaces.
    const given = [...typed].map(([name, text]) => [
      name,
      text === here[name] ? text : text.trim() || undefined,
    ]);
    const place = { stream, view, tab, group, ...Object.fromEntries(given) } as Query;
    // The same search again is no move, and has to start anew all the same.
    if (FIELDS.every(({ name }) => place[name] === here[name])) setSearches(searches + 1);
    else goTo(place);
  };
  return (
    <>
      <form
        class="card search"
        role="search"
        onSubmit={(event) => {
          event.preventDefault();
          submit(event.currentTarget);
        }}
      >
        {FIELDS.map(({ name, label, isTime }) => (
          <Field key={name} name={name} label={label} isTime={isTime} given={here[name] ?? ''} />
        ))}
        <button class="primary">Find</button>
      </form>
      {resultsOf(here, searches)}
    </>
  );
}

interface FieldProps {
  readonly name: string;
  readonly label: string;
  readonly isTime: boolean;
  readonly given: string;
}

function Field({ name, label, isTime, given }: FieldProps): VNode {
  const [typed, setTyped] = useState({ over: given, text: given });
  return (
    <label>
      {label}
      <input
        name={name}
        value={typed.over === given ? typed.text : given}
        placeholder={isTime ? EXAMPLE_TIME : undefined}
        autocomplete="off"
        spellcheck={false}
        onInput={({ currentTarget }) => setTyped({ over: given, text: currentTarget.value })}
      />
    </label>
  );
}

function resultsOf({ stream, term, key, from, to }: Query, searches: number): VNode {
  try {
    const criteria = { term, key, from: from && timeIn('From', from), to: to && timeIn('To', to) };
    if (encode(criteria) !== '')
      return (
        <Matches key={`${searches} ${encode(criteria)}`} stream={stream} criteria={criteria} />
      );
    return (
      <p class="empty">
        Fill in any field. It searches the entries, the unfinished messages, the schedules and the
        dead letters.
      </p>
    );
  } catch (error) {
    return (
      <p class="card note bad" role="alert">
        {messageOf(error)}
      </p>
    );
  }
}

function timeIn(field: string, text: string): string {
  const parsed = parseTime(text);
  if (!parsed) throw new Error(`"${field}" needs a time with its zone, such as ${EXAMPLE_TIME}.`);
  // A row's time is shown to the second, and "To" must take that row in.
  return field === 'To' && !text.includes('.') ? parsed.replace('.000Z', '.999Z') : parsed;
}
