import type { Schema } from '../contracts/schema.js';
import type { JsonSchema } from './document.js';
import { Ids } from './ids.js';
import { toJsonSchema } from './json-schema.js';
import { schemaPointer, toComponents } from './references.js';

/** The document's `components.schemas`. Schemas that convert to the same JSON share one entry. */
export class SchemaComponents {
  readonly all: Record<string, JsonSchema> = {};
  private readonly ids = new Ids();
  private readonly idBySchema = new Map<Schema, string>();
  private readonly idByJson = new Map<string, string>();

  constructor(private readonly warn: (warning: string) => void) {}

  /**
   * @param name What its id is made from.
   * @param label Names the schema in a warning.
   */
  referTo(schema: Schema, name: string, label: string): JsonSchema {
    const id = this.idBySchema.get(schema) ?? this.add(schema, name, label);
    this.idBySchema.set(schema, id);
    return { $ref: schemaPointer(id) };
  }

  private add(schema: Schema, name: string, label: string): string {
    const { json, problem } = toJsonSchema(schema);
    if (problem) this.warn(`AsyncAPI: ${label} ${problem}`);
    const text = JSON.stringify(json);
    const known = this.idByJson.get(text);
    if (known) return known;

    const id = this.ids.take(name);
    this.idByJson.set(text, id);
    for (const [each, component] of toComponents(json, id, (part) => this.ids.take(part)))
      this.all[each] = component;
    return id;
  }
}
