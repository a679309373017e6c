/** A JSON Schema of draft 7. */
export type JsonSchema = Record<string, unknown>;

/** A pointer to another part of the document. */
export interface Reference {
  $ref: string;
}

/** An AsyncAPI 3.0 document. It is plain JSON, and yours to change. */
export interface AsyncApiDocument {
  asyncapi: '3.0.0';
  info: { title: string; version: string; description?: string };
  /** Never filled in, so that the document gives away no connection. */
  servers?: Record<string, { host: string; protocol: string; description?: string }>;
  channels: Record<string, AsyncApiChannel>;
  operations: Record<string, AsyncApiOperation>;
  components: { schemas: Record<string, JsonSchema> };
}

/** A stream, a queue, a pub/sub channel, or the results of a stream's jobs. */
export interface AsyncApiChannel {
  /** The key or channel in Redis. It is `null` for a glob and for results. */
  address: string | null;
  title: string;
  description: string;
  parameters?: Record<string, AsyncApiParameter>;
  messages: Record<string, AsyncApiMessage>;
  /** AsyncAPI's Redis binding must be empty, so it only names the protocol. */
  bindings: { redis: Record<string, never> };
  /** `name` is the whole key, channel, template or glob. Results have no `x-redis`. */
  'x-redis'?: { type: 'stream' | 'list' | 'channel' | 'pattern'; name: string };
}

/** A part of an address that is between braces. */
export interface AsyncApiParameter {
  description: string;
  enum?: string[];
  default?: string;
}

/** One kind of message on a channel. */
export interface AsyncApiMessage {
  /** Its event type, on a stream that has several. */
  name?: string;
  description: string;
  contentType?: string;
  /** The fields of a stream's entry beside the payload. */
  headers?: JsonSchema;
  payload: JsonSchema;
  /** Where a stream's entry holds the payload: in one field, or in a field for each member. */
  'x-redis'?: { field: string } | { format: 'fields' };
}

/** What the app sends to a channel, or what one of its groups receives from it. */
export interface AsyncApiOperation {
  action: 'send' | 'receive';
  /** Set if what the app sends is encrypted. */
  description?: string;
  channel: Reference;
  messages: Reference[];
  reply?: { channel: Reference; messages: Reference[] };
  /** `orderedBy` is the entry's field whose value an ordered group goes by. */
  'x-redis'?: { group: string; orderedBy?: string };
}
