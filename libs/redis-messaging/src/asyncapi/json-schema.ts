import type { Schema } from '../contracts/schema.js';
import { isObject } from '../options/checks.js';
import type { JsonSchema } from './document.js';

/** The part of Standard JSON Schema that is used. */
interface Convertible {
  readonly vendor?: string;
  readonly jsonSchema?: {
    readonly input?: (options: { target: string; libraryOptions?: object }) => unknown;
  };
}

export interface Conversion {
  readonly json: JsonSchema;
  /** Set if `json` leaves something out: the end of a sentence that starts with the schema's name. */
  readonly problem?: string;
}

/** What makes each library pass over a part that JSON Schema can't express. */
const LENIENT_OPTIONS: ReadonlyMap<string | undefined, object> = new Map<string, object>([
  ['zod', { unrepresentable: 'any', override: describeZodDate }],
  ['valibot', { errorMode: 'ignore' }],
  ['arktype', { fallback: ({ base }: { base: unknown }) => base }],
]);

/** Converts a schema's input, since that is what travels. It never throws. */
export function toJsonSchema(schema: Schema): Conversion {
  const { vendor, jsonSchema } = schema['~standard'] as Convertible;
  if (typeof jsonSchema?.input !== 'function') {
    const advice =
      vendor === 'valibot'
        ? 'Wrap it in toStandardJsonSchema, from @valibot/to-json-schema.'
        : 'Use a library or a version that implements Standard JSON Schema.';
    return { json: {}, problem: `has no JSON Schema, so the document allows any value. ${advice}` };
  }
  const convert = (options: { libraryOptions?: object }): JsonSchema | Error => {
    try {
      const json = jsonSchema.input!({ target: 'draft-07', ...options });
      if (!isObject(json)) return new Error('The converter gave no object');
      return JSON.parse(JSON.stringify(json)) as JsonSchema;
    } catch (error) {
      return new Error(isObject(error) ? String(error.message) : String(error));
    }
  };

  const whole = convert({});
  if (!(whole instanceof Error)) return { json: whole };
  const libraryOptions = LENIENT_OPTIONS.get(vendor);
  const partial = libraryOptions ? convert({ libraryOptions }) : whole;
  return partial instanceof Error
    ? {
        json: {},
        problem: `can't be converted (${partial.message}), so the document allows any value.`,
      }
    : {
        json: partial,
        problem: `can't be converted whole (${whole.message}). The document keeps the parts that can.`,
      };
}

interface ZodPart {
  readonly zodSchema: { readonly _zod: { readonly def: { type: string; coerce?: boolean } } };
  readonly jsonSchema: JsonSchema;
}

/** A `Date` travels as ISO text. Left empty, the schema would not tell a sender that. */
function describeZodDate({ zodSchema, jsonSchema }: ZodPart): void {
  const { type, coerce } = zodSchema._zod.def;
  if (type === 'date' && coerce) Object.assign(jsonSchema, { type: 'string', format: 'date-time' });
}
