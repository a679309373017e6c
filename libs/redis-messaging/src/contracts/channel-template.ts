import { invalidOption, isObject, literal, mustBe } from '../options/checks.js';
import { escapeGlob } from '../wire/keys.js';

export type ChannelParams = Readonly<Record<string, string>>;

/** Escaped in every parameter, beside whatever the template puts next to one. */
const ALWAYS_ESCAPED = '%:*?[]\\';

/**
 * A channel's name with `{parameters}`. A value's separators and glob characters are
 * percent-encoded, so that no value can make the name of another channel.
 */
export class ChannelTemplate {
  readonly params: readonly string[];
  /** The fixed text before, between and after the parameters. */
  private readonly literals: readonly string[];
  /** The characters that are percent-encoded in a value. */
  readonly escaped: ReadonlySet<string>;

  constructor(
    template: string,
    private readonly where: string,
  ) {
    const parts = template.split(/\{([^{}]*)\}/);
    this.literals = parts.filter((_, index) => index % 2 === 0);
    this.params = parts.filter((_, index) => index % 2 === 1);

    const isSeparator = (character: string = ''): boolean => /^[ -$&-/:-@[-`{-~]$/.test(character);
    const neighbours = this.params.flatMap((param, index) => {
      const next = this.literals[index + 1]![0];
      const isLast = index === this.params.length - 1;
      if (!/^[a-z_$][\w$]*$/i.test(param) || this.params.indexOf(param) < index) {
        throw invalidOption(`${where}: {${param}} must be a name such as {userId}, used once.`);
      }
      if (!isSeparator(next) && !(isLast && next === undefined)) {
        throw invalidOption(`${where}: put a separator such as ':' after {${param}}.`);
      }
      return [this.literals[index]!.at(-1), next];
    });
    this.escaped = new Set(ALWAYS_ESCAPED + neighbours.filter(isSeparator).join(''));
  }

  /** Matches every channel of this template, and some that `parse` then turns down. */
  get glob(): string {
    return this.literals.map(escapeGlob).join('*');
  }

  fill(values: unknown): string {
    if (!isObject(values)) throw mustBe('an object of parameters', values, `${this.where}.for`);
    return this.params.reduce((channel, param, index) => {
      const value = Number.isSafeInteger(values[param]) ? String(values[param]) : values[param];
      const text = literal(value, `${this.where}: the parameter "${param}"`);
      const safe = text.replace(/[ -~]/g, (character) =>
        this.escaped.has(character)
          ? `%${character.charCodeAt(0).toString(16).toUpperCase()}`
          : character,
      );
      return channel + safe + this.literals[index + 1]!;
    }, this.literals[0]!);
  }

  /** The parameters of a channel, or `undefined` where it is not one of this template's. */
  parse(channel: string): ChannelParams | undefined {
    const params: [string, string][] = [];
    let offset = this.literals[0]!.length;
    for (const [index, param] of this.params.entries()) {
      const next = this.literals[index + 1]!;
      const end = next === '' ? channel.length : channel.indexOf(next[0]!, offset);
      const raw = channel.slice(offset, Math.max(end, offset));
      if (raw === '' || raw.includes(':') || !channel.startsWith(next, end)) return undefined;
      params.push([
        param,
        raw.replace(/%([0-9A-F]{2})/g, (code, hex: string) => this.unescape(code, hex)),
      ]);
      offset = end + next.length;
    }
    return offset === channel.length ? Object.fromEntries(params) : undefined;
  }

  private unescape(code: string, hex: string): string {
    const character = String.fromCharCode(Number.parseInt(hex, 16));
    return this.escaped.has(character) ? character : code;
  }
}
