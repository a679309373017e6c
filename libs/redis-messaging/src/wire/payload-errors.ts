import { invalidPayload, type SendError } from '../errors.js';

export function tooLarge(label: string, maxBytes: number): SendError {
  return invalidPayload(
    `The ${label} is larger than maxMessageBytes (${maxBytes} bytes). Store it elsewhere and send a reference, or raise the limit.`,
  );
}

/** A path as JavaScript writes it, such as `payload.items[0].price`. */
export function formatPath(root: string, path: readonly PropertyKey[]): string {
  const steps = path.slice(0, 20).map((key) => {
    if (typeof key !== 'string') return `[${String(key)}]`;
    return /^[a-z_$][\w$]*$/i.test(key) ? `.${key}` : `[${JSON.stringify(key.slice(0, 60))}]`;
  });
  return root + steps.join('') + (path.length > steps.length ? '…' : '');
}
