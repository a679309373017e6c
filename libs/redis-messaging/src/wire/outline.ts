import { inspect } from 'node:util';
import { isRecord } from './record.js';
import { excerpt } from './redact.js';

const SECRET_NAME = /pass|pwd|secret|token|auth|key|cookie|credential|header|config|data|body/i;
/** Where validators keep what they refused, which may be a password. */
const INPUT_NAME = /value|input|received|target/i;
/** Other members of a thrown object stay closed: it may be a response, with its request inside. */
const EXPLAINING_NAME = /^messages?$/i;

const DEEPEST = 5;
const MAX_MEMBERS = 100;
const LONGEST_TEXT = 4000;
const LONGEST_NAME = 100;

/** A thrown value that is no error, on one line, with its secrets hidden. */
export function outlineThrown(thrown: unknown): string {
  return new Outliner().write(thrown, 0);
}

/** The same for a `message` that is not text. A getter that throws costs only the message. */
export function outlineMessage(message: unknown): string {
  try {
    return new Outliner().write(message, 1);
  } catch {
    return 'The message could not be read.';
  }
}

class Outliner {
  private room = MAX_MEMBERS;

  write(value: unknown, depth: number): string {
    if (depth < DEEPEST && Array.isArray(value))
      return this.list('[]', value, (member) => this.write(member, depth + 1));
    // Below the top, a class's instance may be a socket or a client.
    if (depth < DEEPEST && isRecord(value) && (depth === 0 || isLiteral(value)))
      return this.list('{}', Object.keys(value), (name) => this.member(value, name, depth));
    return closed(value);
  }

  private member(record: Record<string, unknown>, name: string, depth: number): string {
    const short = excerpt(name, LONGEST_NAME);
    const label = /^[a-z_$][\w$]*$/i.test(short) ? short : closed(short);
    if (SECRET_NAME.test(name) || (depth > 0 && INPUT_NAME.test(name))) return `${label}: '***'`;
    const isOpen = depth > 0 || EXPLAINING_NAME.test(name);
    return `${label}: ${isOpen ? this.write(record[name], depth + 1) : closed(record[name])}`;
  }

  private list<T>(brackets: string, members: readonly T[], show: (member: T) => string): string {
    const parts: string[] = [];
    for (const member of members) {
      if (this.room-- <= 0) break;
      parts.push(show(member));
    }
    if (parts.length < members.length) parts.push('…');
    return parts.length === 0 ? brackets : `${brackets[0]} ${parts.join(', ')} ${brackets[1]}`;
  }
}

/** Text is masked before it is cut, since a URL that has lost its "@" can't be recognised. */
function closed(value: unknown): string {
  const shown = typeof value === 'string' ? excerpt(value, LONGEST_TEXT) : value;
  return inspect(shown, { depth: -1, breakLength: Infinity });
}

/** It also holds for a literal from another realm, as under Jest. */
function isLiteral(record: object): boolean {
  const prototype = Object.getPrototypeOf(record) as object | null;
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
