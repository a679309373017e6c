import { isUtf8 } from 'node:buffer';
import { invalidPayload } from '../errors.js';
import { plural } from '../wire/format.js';
import type { Invocation } from './command.js';

const STARTS_AS_JSON = /^\s*'?[{["]/;
/** JSON below a title, or behind a comment or a Markdown fence. */
const WRAPPED_JSON = /^\s*(?:```|~~~|\/\/|\/\*)|[\r\n][ \t]*[{[]/;
/** In a file: any other comment or quote at its start, a quoted name, or an assignment. */
const JSON_FILE = /^\s*(?:#|`|[“‘])|["”]\s*:|[=:(]\s*[{[]/;
const JSON_STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/g;

/** The payload as it goes on the wire. `encodeString` is for one that isn't JSON. */
export async function payloadOf(
  { flags, maxMessageBytes }: Invocation,
  typed: string,
  encodeString: (text: string, maxBytes: number) => string,
): Promise<string> {
  const isPiped = typed === '-';
  const text = isPiped ? await readInput(maxMessageBytes) : typed;
  if (flags.text) return encodeString(text, maxMessageBytes);
  if (text.trim() === '')
    throw invalidPayload('The payload is empty. To send it anyway, add --text.');
  try {
    JSON.parse(text);
    return text.trim();
  } catch (error) {
    const isMeantAsJson =
      STARTS_AS_JSON.test(text) || WRAPPED_JSON.test(text) || (isPiped && JSON_FILE.test(text));
    if (!isMeantAsJson) return encodeString(text, maxMessageBytes);
    // The parser quotes the text around the fault, which may hold a password.
    const fault = (error as Error).message.replace(/, (?:\.\.\.)?".*$/s, '');
    const fix = STARTS_AS_JSON.test(text)
      ? 'Fix it'
      : 'Remove any comment, Markdown fence or other text around it';
    throw invalidPayload(
      `The payload looks like JSON, but isn't: ${fault}. ${fix}, or add --text to send it as a string.`,
    );
  }
}

/** The payload as a value, for a service that encodes it. It refuses a number that this would change. */
export async function valueOf(invocation: Invocation, typed: string): Promise<unknown> {
  const json = await payloadOf(invocation, typed, (text) => JSON.stringify(text));
  const numbers = json.replace(JSON_STRING, '').match(/\d[\d.eE+-]*/g) ?? [];
  if (numbers.some((digits) => Number(digits) > Number.MAX_SAFE_INTEGER))
    throw invalidPayload(
      'The payload has a number too large to arrive as typed. Put it in quotes.',
    );
  return JSON.parse(json);
}

async function readInput(maxBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > maxBytes) throw invalidPayload(`The payload is over ${plural(maxBytes, 'byte')}.`);
  }
  const bytes = Buffer.concat(chunks);
  // UTF-16 with no byte order mark passes for UTF-8, with a zero byte beside each letter.
  if (!isUtf8(bytes) || bytes.includes(0))
    throw invalidPayload('The payload is not UTF-8 text. Save the file as UTF-8.');
  return bytes.toString().replace(/^\ufeff|\r?\n$/g, '');
}
