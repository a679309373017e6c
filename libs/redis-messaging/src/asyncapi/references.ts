import { isObject } from '../options/checks.js';
import type { JsonSchema } from './document.js';

/** Keywords whose value is a schema, or an array of schemas. */
const HOLDS_SCHEMAS: ReadonlySet<string> = new Set([
  'additionalItems',
  'additionalProperties',
  'allOf',
  'anyOf',
  'contains',
  'else',
  'if',
  'items',
  'not',
  'oneOf',
  'prefixItems',
  'propertyNames',
  'then',
]);

/** Keywords whose value has a schema under each name. */
const NAMES_SCHEMAS: ReadonlySet<string> = new Set([
  '$defs',
  'definitions',
  'dependencies',
  'patternProperties',
  'properties',
]);

/**
 * Splits a schema into components: itself under `id`, and each of its definitions under an id from
 * `takeId`. Inside the document `#` means the document, so every local `$ref` is rewritten.
 */
export function toComponents(
  { definitions, $defs, ...root }: JsonSchema,
  id: string,
  takeId: (name: string) => string,
): [id: string, schema: JsonSchema][] {
  const parts = Object.entries({ definitions, $defs }).flatMap(([keyword, named]) =>
    Object.entries(isObject(named) ? named : {}).map(([name, schema]) => {
      const token = name.replaceAll('~', '~0').replaceAll('/', '~1');
      return { pointer: `#/${keyword}/${token}`, id: takeId(`${id}_${name}`), schema };
    }),
  );
  const rebase = (ref: string): string => {
    if (ref !== '#' && !ref.startsWith('#/')) return ref;
    const [, start = '', rest = ''] = /^(#\/[^/]*\/[^/]*)(.*)$/s.exec(ref) ?? [];
    // Zod leaves a name as it is, and the standard percent-encodes it.
    const part =
      parts.find(({ pointer }) => pointer === start) ??
      parts.find(({ pointer }) => pointer === percentDecoded(start));
    return part ? schemaPointer(part.id) + rest : schemaPointer(id) + ref.slice(1);
  };
  return [{ id, schema: root }, ...parts].map((part) => [
    part.id,
    withReferences(part.schema, rebase) as JsonSchema,
  ]);
}

export function schemaPointer(id: string): string {
  return `#/components/schemas/${id}`;
}

/** It follows keywords only, so a property named `$ref` and the data in a `default` stay as they are. */
function withReferences(schema: unknown, rebase: (ref: string) => string): unknown {
  if (Array.isArray(schema)) return schema.map((each) => withReferences(each, rebase));
  if (!isObject(schema)) return schema;
  // An `$id` would give the references below it another base.
  const { $schema: _dialect, $id: _base, ...keywords } = schema;
  return mapValues(keywords, (value, keyword) => {
    if (keyword === '$ref' && typeof value === 'string') return rebase(value);
    if (NAMES_SCHEMAS.has(keyword) && isObject(value))
      return mapValues(value, (each) => withReferences(each, rebase));
    return HOLDS_SCHEMAS.has(keyword) ? withReferences(value, rebase) : value;
  });
}

function mapValues(object: object, map: (value: unknown, key: string) => unknown): object {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value, key)]));
}

function percentDecoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
