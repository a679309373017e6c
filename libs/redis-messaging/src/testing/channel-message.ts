import type { CheckedChannel } from '../contracts/channel-contract.js';
import { encodeWith } from '../wire/codec.js';
import { bytesOf } from '../wire/fields.js';
import { encodeMessage } from '../wire/message.js';

/** A payload as `publish` would put it on the wire. */
export function bytesOnChannel(
  { codec }: CheckedChannel,
  payload: unknown,
  maxBytes: number,
): Buffer {
  return bytesOf(codec ? encodeWith(codec, payload) : encodeMessage(payload, maxBytes));
}
