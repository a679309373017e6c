import { isOwnError } from '../errors.js';
import { outlineMessage } from './outline.js';
import { excerpt } from './redact.js';

const LONGEST_CAUSE = 2000;
const LONGEST_MESSAGE = 400;
const LONGEST_FACT = 100;
const MAX_ERRORS = 20;
const MAX_MEMBERS = 5;

// Only the properties named here are read. Clients hang their whole request on an error, with its
// headers and body, under names that can't all be known.
const FACTS = [
  'code',
  'status',
  'statusCode',
  'httpStatusCode',
  'type',
  'reason',
  'decline_code',
  'sqlState',
  'constraint',
  'error_description',
];
const INNER_ERRORS = [
  'cause',
  'errors',
  'error',
  'suppressed',
  'original',
  'originalError',
  'driverError',
];
/** Where HTTP clients keep the answer. Text in these places is a whole body, and is left out. */
const ANSWERS = ['response', '$metadata'];
const BODIES = ['data', 'body'];

/** What an error says about why, beyond its name and message, as one line of bounded length. */
export function causeOf(error: object): string | undefined {
  const walk = new CauseWalk(read(error, 'message'));
  walk.visit(error, 'thrown');
  return excerpt([...walk.parts].join('; '), LONGEST_CAUSE) || undefined;
}

class CauseWalk {
  readonly parts = new Set<string>();
  private readonly seen = new Set<object>();

  constructor(private readonly thrownMessage: unknown) {}

  visit(value: unknown, role: 'thrown' | 'error' | 'answer'): void {
    if (typeof value !== 'object' || value === null) {
      if (role === 'error' && isFact(value)) this.add(oneLine(value, LONGEST_CAUSE));
      return;
    }
    if (this.seen.has(value) || this.seen.size >= MAX_ERRORS) return;
    this.seen.add(value);

    if (Array.isArray(value)) {
      if (role !== 'error') return;
      for (const member of value.slice(0, MAX_MEMBERS)) this.visit(member, role);
      if (value.length > MAX_MEMBERS) this.add(`and ${value.length - MAX_MEMBERS} more`);
      return;
    }
    const [heading, facts] = [role === 'thrown' ? '' : this.headingOf(value), factsOf(value)];
    this.add(heading && facts ? `${heading} (${facts})` : heading || facts);
    for (const name of INNER_ERRORS) this.visit(read(value, name), 'error');
    for (const name of role === 'answer' ? BODIES : ANSWERS)
      this.visit(read(value, name), 'answer');
  }

  private headingOf(error: object): string {
    const [name, message] = [read(error, 'name'), read(error, 'message')];
    if (message === undefined || message === this.thrownMessage) return '';
    // A validation pipe gives a list of messages.
    const messages: unknown[] = Array.isArray(message) ? message.slice(0, MAX_MEMBERS) : [message];
    const said = messages
      .map((each) => (typeof each === 'object' && each !== null ? outlineMessage(each) : each))
      .filter(isFact)
      .join(', ');
    return oneLine([name, said].filter(isFact).join(': '), LONGEST_MESSAGE);
  }

  private add(part: string): void {
    if (part) this.parts.add(part);
  }
}

function factsOf(error: object): string {
  const message = read(error, 'message');
  const facts: string[] = [];
  for (const name of FACTS) {
    const value = read(error, name);
    // The codes of this package's errors repeat their names and messages.
    if (!isFact(value) || (name === 'code' && isOwnError(error))) continue;
    const isSaid =
      typeof value === 'string' && typeof message === 'string' && message.includes(value);
    if (!isSaid) facts.push(`${name} ${oneLine(value, LONGEST_FACT)}`);
  }
  return facts.join(', ');
}

function isFact(value: unknown): value is string | number {
  return typeof value === 'number' || (typeof value === 'string' && value !== '');
}

function oneLine(value: string | number, most: number): string {
  return excerpt(String(value), most).replace(/\s+/g, ' ').trim();
}

/** A getter that throws costs only its own property. */
function read(value: object, name: string): unknown {
  try {
    return Reflect.get(value, name);
  } catch {
    return undefined;
  }
}
