import { templateOf } from '../contracts/channel-contract.js';
import type { AsyncApiChannel, AsyncApiParameter } from './document.js';
import { Ids } from './ids.js';
import type { Destination } from './usages.js';

/** AsyncAPI reads braces as a parameter, and allows no `?` or `#` in an address. It has no escape. */
const RESERVED = /\{[^{}]*\}|[{}?#]/g;

/**
 * An address that gives the name in Redis once its parameters are filled in. Reserved text, such as
 * the hash tag in `{shop}:orders`, becomes a parameter whose only value is that text.
 */
export function addressOf({
  type,
  name,
  fullName,
  hasParams,
}: Destination): Pick<AsyncApiChannel, 'address' | 'parameters'> {
  if (type === 'pattern') return { address: null };
  const ids = new Ids();
  const parameters: Record<string, AsyncApiParameter> = {};
  const declare = (label: string, parameter: AsyncApiParameter): string => {
    const id = ids.take(label);
    parameters[id] = parameter;
    return `{${id}}`;
  };
  const fixed = (text: string): string =>
    declare(/[A-Za-z0-9]/.test(text) ? text : 'fixed', {
      description: `Always \`${text}\`, which is part of the name in Redis.`,
      enum: [text],
      default: text,
    });
  const variable = (text: string): string =>
    text.length > 1 ? declare(text, { description: encodingOf(name) }) : fixed(text);

  // The name goes first, so that a prefix can't take the id of a real parameter.
  const end = hasParams ? name.replace(RESERVED, variable) : '';
  const start = hasParams ? fullName.slice(0, -name.length) : fullName;
  const address = start.replace(RESERVED, fixed) + end;
  return Object.keys(parameters).length > 0 ? { address, parameters } : { address };
}

function encodingOf(template: string): string {
  const characters = JSON.stringify([...templateOf(template).escaped]);
  return `Text that is not empty. Percent-encode these characters, in upper-case hex: \`\` ${characters} \`\`.`;
}
