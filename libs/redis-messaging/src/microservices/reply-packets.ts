import type { WritePacket } from '@nestjs/microservices';
import type { Observable, Subscription } from 'rxjs';

/**
 * Hands `respond` the packets that Nest's `Server.send` would, one at a time. That method is not
 * used, because on Nest 11.0 it drops the values that come while `respond` is busy.
 */
export function sendPackets(
  values: Observable<unknown>,
  respond: (packet: WritePacket) => Promise<void>,
): Subscription {
  const waiting: WritePacket[] = [];
  let isSending = false;

  const sendWaiting = async (): Promise<void> => {
    while (waiting.length > 0) for (const packet of waiting.splice(0)) await respond(packet);
    isSending = false;
  };
  const send = (packet: WritePacket): void => {
    waiting.push(packet);
    if (isSending) return;
    isSending = true;
    process.nextTick(sendWaiting);
  };

  return values.subscribe({
    next: (response) => send({ response }),
    error: (err: unknown) => send({ err, isDisposed: true }),
    complete: () => {
      // The end goes with the last value, so that a caller gets nothing for a lone `undefined`.
      const last = waiting.at(-1);
      if (last) last.isDisposed = true;
      else send({ isDisposed: true });
    },
  });
}
