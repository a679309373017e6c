/** SQL text, with a gap for each value. Every value is text, which all clients pass on unchanged. */
export class Sql {
  constructor(
    private readonly parts: readonly string[],
    readonly values: readonly (string | null)[] = [],
  ) {}

  /** With `$1`, `$2` and so on in the gaps. */
  get text(): string {
    return this.parts.reduce((text, part, index) => `${text}$${index}${part}`);
  }

  get textWithQuestionMarks(): string {
    return this.parts.join('?');
  }

  /** With each value quoted in its gap, for a message of several statements, which takes no parameters. */
  get textWithLiterals(): string {
    return this.parts.reduce((text, part, index) => text + literal(this.values[index - 1]!) + part);
  }

  static join(strings: readonly string[], inserts: readonly Insert[]): Sql {
    const parts = [strings[0]!];
    const values: (string | null)[] = [];
    for (const [index, insert] of inserts.entries()) {
      const inner =
        insert instanceof Sql
          ? insert
          : new Sql(['', '::text'], [insert === undefined ? null : String(insert)]);
      parts.push(parts.pop()! + inner.parts[0]!, ...inner.parts.slice(1));
      parts.push(parts.pop()! + strings[index + 1]!);
      values.push(...inner.values);
    }
    return new Sql(parts, values);
  }
}

/** The `E` form reads alike whatever `standard_conforming_strings` is. */
function literal(value: string | null): string {
  if (value === null) return 'NULL';
  // The protocol would end the message there, and no text column takes one.
  if (value.includes('\0')) throw new Error("Text with a NUL character can't be sent.");
  return `E'${value.replace(/['\\]/g, '$&$&')}'`;
}

type Insert = Sql | string | number | boolean | undefined;

/** A tag for templates. Other `Sql` goes in as it is, and all else as a parameter of type `text`. */
export function sql(strings: TemplateStringsArray, ...inserts: Insert[]): Sql {
  return Sql.join(strings, inserts);
}

/** Quotes a name. What an ORM could take for a placeholder is written as a Unicode escape. */
export function identifier(name: string): Sql {
  const escaped = name.replace(
    /[?$:@\\"'`]/g,
    (sign) => `\\${sign.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
  return new Sql([escaped === name ? `"${name}"` : `U&"${escaped}"`]);
}

/** A list of row ids, as a `bigint[]`. In a subquery it is parsed once, and not for each row. */
export function idList(ids: readonly (number | string)[]): Sql {
  return sql`(SELECT ${`{${ids.join(',')}}`}::bigint[])::bigint[]`;
}

/** A result's row. Queries cast each column to text, since an app's client may have its own parsers. */
export type Row = Readonly<Record<string, string | null>>;
