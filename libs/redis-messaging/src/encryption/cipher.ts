import { invalidPayload, ownCodeOf } from '../errors.js';
import { ENVELOPE_FIELDS, type EntryFormat, HEADERS } from '../wire/entry.js';
import type { Failure } from '../wire/failure.js';
import type { Fields, Written } from '../wire/fields.js';
import { scopeOf, type StreamKeys } from '../wire/keys.js';
import { textOrBytes } from '../wire/message.js';
import { hasCiphertext, isCiphertext, replaceCiphertexts } from './ciphertext.js';
import type { Keyring } from './keyring.js';

/** Scripts read these, so they are never encrypted. */
const READABLE_FIELDS = new Set(ENVELOPE_FIELDS.filter((name) => name !== HEADERS));

const STRING = String.raw`"(?:[^"\\]|\\.)*"`;
/** A journal's line up to the user's value, which is a step's result or an error, and comes last. */
const BEFORE_VALUE = new RegExp(
  String.raw`^(?:\[${STRING},|\{(?:"\w+":(?:${STRING}|\w+),)+?"(?:value|error)":)`,
);
/** How a line of children's outcomes ends, if they were encrypted for the children's stream. */
const CHILDREN_SCOPE = new RegExp(`,"scope":(${STRING})}$`);

/** What values are bound to: a stream, or any other scope. */
export type Place = StreamKeys | string;

/**
 * Encrypts the user's values in each stored form, and leaves names and structure readable for the
 * scripts. With no current key it encrypts nothing, and what is in the clear is read as it is.
 */
export class Cipher {
  private scopeBytes: Buffer | undefined;

  constructor(
    private readonly keyring: Keyring,
    private readonly place: Place,
    private readonly isLenient: boolean = false,
  ) {}

  /** The same, for showing values to a person. A value that can't be decrypted reads as a note that says why. */
  get lenient(): Cipher {
    return new Cipher(this.keyring, this.place, true);
  }

  /** `''` stands for no value, and stays as it is. */
  encrypt(json: string): string {
    return this.keyring.encrypts && json !== '' ? this.keyring.encrypt(json, this.bytes) : json;
  }

  /** For any text or bytes. In the clear, they must not pass for an encrypted value. */
  encryptPayload(value: Written, isSecret: boolean = true): Written {
    if (isSecret && this.keyring.encrypts) return this.keyring.encrypt(value, this.bytes);
    if (!isCiphertext(typeof value === 'string' ? value : value.toString('latin1', 0, 8)))
      return value;
    throw invalidPayload(
      'A payload must not start with "\\x01enc:", which marks encrypted values.',
    );
  }

  encryptEntry(fields: Fields, { encrypt, typeField }: EntryFormat): Written[] {
    return fields.map((value, at) => {
      const name = at % 2 === 1 && (fields[at - 1] as string);
      const isReadable = name === false || name === typeField || READABLE_FIELDS.has(name);
      return isReadable ? value : this.encryptPayload(value, encrypt);
    });
  }

  encryptJournal(lines: string): string {
    if (!this.keyring.encrypts) return lines;
    return mapLines(lines, (line) => {
      const start = BEFORE_VALUE.exec(line)?.[0];
      return start ? start + this.encrypt(line.slice(start.length, -1)) + line.at(-1)! : line;
    });
  }

  /** Gives the stored JSON. Each text is encrypted on its own, so that a script can drop the stack. */
  encryptFailure(failure: Failure): string {
    const members = Object.entries(failure).flatMap(([member, text]) => {
      if (text === undefined) return [];
      const json = JSON.stringify(text);
      return `"${member}":${member === 'name' ? json : this.encrypt(json)}`;
    });
    return `{${members.join()}}`;
  }

  decrypt(value: Written): Written {
    if (!isCiphertext(value)) return value;
    try {
      return textOrBytes(this.keyring.decrypt(value, this.bytes));
    } catch (error) {
      if (!this.isLenient) throw error;
      return JSON.stringify(`(${(error as Error).message})`);
    }
  }

  /** Decrypts each value that is somewhere in the JSON. */
  decryptJson(json: string): string {
    return replaceCiphertexts(json, (ciphertext) => this.decrypt(ciphertext).toString());
  }

  /** For a hash whose encrypted values are all JSON, such as a job's record. */
  decryptRecord(fields: Fields): Fields {
    return fields.map((each) => (typeof each === 'string' ? this.decryptJson(each) : each));
  }

  decryptJournal(lines: string): string {
    return hasCiphertext(lines) ? mapLines(lines, (line) => this.decryptLine(line)) : lines;
  }

  /** For an entry, and for a dead letter with its error and journal. */
  decryptEntry(fields: Fields): Fields {
    let decrypted: Written[] | undefined;
    for (let at = 1; at < fields.length; at += 2) {
      const value = this.decryptField(fields[at - 1]!, fields[at]!);
      if (value !== fields[at]) (decrypted ??= [...fields])[at] = value;
    }
    return decrypted ?? fields;
  }

  /** A sender can get a signal wrong, so a damaged one fails only its wait, and can be replaced. */
  private decryptLine(line: string): string {
    const scope = line.startsWith('{"ended":') && CHILDREN_SCOPE.exec(line)?.[1];
    const place = scope ? (JSON.parse(scope) as string) : this.place;
    try {
      return new Cipher(this.keyring, place, this.isLenient).decryptJson(line);
    } catch (error) {
      if (!line.startsWith('{"woke":') || ownCodeOf(error) !== 'INVALID_MESSAGE') throw error;
      const damage = JSON.stringify((error as Error).message);
      return `${BEFORE_VALUE.exec(line)![0]}null,"damage":${damage}}`;
    }
  }

  private decryptField(name: Written, value: Written): Written {
    if (typeof value !== 'string') return value;
    if (name === '_dlq.steps') return this.decryptJournal(value);
    if (name === '_dlq.error') return this.decryptJson(value);
    if (!isCiphertext(value) || READABLE_FIELDS.has(name as string)) return value;
    const decrypted = this.decrypt(value);
    const isNote = name === HEADERS && this.isLenient && decrypted[0] === '"';
    return isNote ? `{"${HEADERS}":${decrypted as string}}` : decrypted;
  }

  private get bytes(): Buffer {
    const { place } = this;
    return (this.scopeBytes ??= Buffer.from(typeof place === 'string' ? place : scopeOf(place)));
  }
}

function mapLines(lines: string, change: (line: string) => string): string {
  return lines.split('\n').map(change).join('\n');
}
