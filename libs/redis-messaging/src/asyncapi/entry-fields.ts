import type { JsonSchema } from './document.js';
import type { MessageRules } from './usages.js';

/** The schema of the fields that a stream's entry has beside its payload. */
export function entryFieldsOf(
  { typeField, defaultType, key }: MessageRules,
  type: string | undefined,
): JsonSchema {
  const hasType = typeField !== undefined && type !== undefined;
  return {
    type: 'object',
    description: 'Further fields of the entry.',
    properties: {
      ...(hasType && {
        [typeField]: { type: 'string', const: type, description: 'The type of event.' },
      }),
      _key: {
        type: 'string',
        description: `An ordered group runs the entries of one key in order.${key ? ' The app gives every entry a key from its payload, so other senders should give the same key.' : ''}`,
      },
      _tenant: { type: 'string', description: 'Whose turn and limits the entry counts against.' },
      _priority: { type: 'string', enum: ['high', 'low'], description: 'Leave it out for normal.' },
      _expires: {
        type: 'string',
        pattern: '^\\d{12,16}$',
        description: 'After this time, in epoch milliseconds, the entry is not started.',
      },
      _headers: { type: 'string', description: 'A JSON object of strings.' },
    },
    ...(hasType && type !== defaultType && { required: [typeField] }),
  };
}
