import { types } from 'node:util';
import { invalidPayload } from '../errors.js';
import { formatPath, tooLarge } from './payload-errors.js';
import { isRecord, typeOf } from './record.js';

/** An array or object that is being written. */
interface Level {
  /** The value as it was found, before any `toJSON`. */
  readonly source: unknown;
  readonly members: object;
  /** An array has none. */
  readonly keys: readonly string[] | undefined;
  /** The place of the member that is being written. */
  index: number;
}

const MAX_TO_JSON_CALLS = 100;

export function hasToJson(value: object): value is { toJSON(): unknown } {
  return 'toJSON' in value && typeof value.toJSON === 'function';
}

/** What `JSON.rawJSON` makes, from Node 21. A BigInt's `toJSON` may give it. */
function isRawJson(value: object): boolean {
  return (JSON as { isRawJSON?(value: unknown): boolean }).isRawJSON?.(value) === true;
}

/** Past the safe range a number gets an exponent, since bare digits would arrive as text. */
function numberText(number: number): string {
  return Math.abs(number) > Number.MAX_SAFE_INTEGER ? number.toExponential() : String(number);
}

/** Writes JSON of any depth that reads back as the value, or says which part of it would not. */
export function writeJson(value: unknown, maxBytes: number, label: string): string {
  return new JsonWriter(maxBytes, label).write(value);
}

class JsonWriter {
  private readonly parts: string[] = [];
  private readonly levels: Level[] = [];
  private readonly parents = new Set<unknown>();
  private length = 0;

  constructor(
    private readonly maxBytes: number,
    private readonly label: string,
  ) {}

  write(value: unknown): string {
    this.begin(value);
    for (let level = this.levels.at(-1); level; level = this.levels.at(-1)) this.advance(level);
    return this.parts.join('');
  }

  /** Begins the level's next member, or ends the level. */
  private advance(level: Level): void {
    const { source, members, keys } = level;
    const index = ++level.index;
    if (index >= (keys ?? (members as unknown[])).length) {
      this.append(keys ? '}' : ']');
      this.parents.delete(source);
      this.levels.pop();
      return;
    }
    if (index > 0) this.append(',');
    if (keys) this.append(`${JSON.stringify(keys[index])}:`);
    this.begin(Reflect.get(members, keys?.[index] ?? index));
  }

  private begin(source: unknown): void {
    if (this.parents.has(source)) this.refuse('a circular reference', 'Send an id instead.');
    const value = this.jsonOf(source);
    switch (typeof value) {
      case 'string':
        if (value.length > this.maxBytes) throw tooLarge(this.label, this.maxBytes);
        return this.append(JSON.stringify(value));
      case 'boolean':
        return this.append(String(value));
      case 'number':
        if (Number.isFinite(value)) return this.append(numberText(value));
        return this.refuse(String(value), 'Send a finite number, or null.');
      case 'object':
        if (value === null || isRawJson(value)) return this.append(JSON.stringify(value));
        return this.open(source, value);
      case 'bigint':
        return this.refuse('a BigInt', 'Send it as a string.');
      case 'undefined':
        return this.refuse('undefined', 'Send null instead.');
      default:
        return this.refuse(`a ${typeof value}`, 'Send plain data.');
    }
  }

  /** What `toJSON` gives, which may have a `toJSON` of its own. */
  private jsonOf(value: unknown): unknown {
    for (let calls = 0; calls < MAX_TO_JSON_CALLS; calls++) {
      if (ArrayBuffer.isView(value)) {
        this.refuse(
          'a Buffer or typed array',
          "Send it as base64 text, or use a contract with bytesCodec or format: 'fields'.",
        );
      }
      // JSON also asks a BigInt, to which many apps give a `toJSON`.
      const holder: unknown = typeof value === 'bigint' ? Object(value) : value;
      if (typeof holder !== 'object' || holder === null || !hasToJson(holder)) return value;
      const json = holder.toJSON.call(value);
      if (json === null && types.isDate(value)) this.refuse('an invalid Date', 'Send a valid one.');
      if (json === value) return value;
      value = json;
    }
    return this.refuse('an object whose toJSON never gives plain data', 'Send plain data.');
  }

  private open(source: unknown, members: object): void {
    let keys: string[] | undefined;
    if (isRecord(members)) {
      keys = Object.keys(members).filter((key) => members[key] !== undefined);
    } else if (!Array.isArray(members)) {
      this.refuse(`of type ${typeOf(members)}`, 'Send plain objects and arrays.');
    }
    this.append(keys ? '{' : '[');
    this.parents.add(source);
    this.levels.push({ source, members, keys, index: -1 });
  }

  private append(text: string): void {
    this.length += text.length;
    if (this.length > this.maxBytes) throw tooLarge(this.label, this.maxBytes);
    this.parts.push(text);
  }

  private refuse(what: string, fix: string): never {
    const steps = this.levels.map(({ keys, index }) => keys?.[index] ?? index);
    const path = formatPath(this.label, steps);
    throw invalidPayload(`${path} is ${what}, which would not arrive as it was sent. ${fix}`);
  }
}
