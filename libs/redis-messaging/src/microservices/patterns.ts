import type { StreamContract } from '../contracts/stream-contract.js';
import type { Codec } from '../wire/codec.js';

/** The one group that answers requests, whichever service its processes belong to. */
export const RESPONDERS = 'responders';

/** Text with no braces, or an object, whose braces make a hash tag. */
const USABLE_IN_A_NAME = /^(?:[^{}%]*[^{}%\s]|\{"[^%]*\})$/;

/** Nest's transport sends whatever `JSON.stringify` gives, so a stream's stricter JSON won't do. */
const packetCodec: Codec = {
  encode: (packet) => JSON.stringify(packet),
  decode: (bytes) => JSON.parse(bytes.toString()) as unknown,
};

/** The stream of a pattern's events or requests. A route is a pattern, as Nest turns it into text. */
export function streamOf(kind: 'events' | 'requests', route: string): StreamContract {
  const suffix = USABLE_IN_A_NAME.test(route) ? route : encodeURIComponent(route);
  return { kind: 'stream', name: `${kind}:${suffix}`, codec: packetCodec };
}
