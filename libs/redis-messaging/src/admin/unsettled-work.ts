import { RedisMessagingError } from '../errors.js';
import type { DeadLetterStore } from './dead-letter-store.js';
import type { GroupControl } from './group-control.js';
import type { WaitingMessages } from './waiting-messages.js';

/**
 * Throws if the group has steps to undo or children that run. Once the group is removed, nothing
 * could undo those steps or cancel those children. The group must have no live consumer.
 */
export async function checkSettled(
  { group, title }: GroupControl,
  letters: DeadLetterStore,
  waiting: WaitingMessages,
): Promise<void> {
  // Count the letters first. If a letter is redriven meanwhile, it is then counted among the
  // messages and not missed.
  let unsettledLetters = 0;
  for await (const page of letters.scan({ group, unsettled: true }))
    unsettledLetters += page.length;
  const messages = await waiting.countUnsettled();
  if (messages + unsettledLetters === 0) return;

  const counts = [
    messages > 0 && `${messages} message(s)`,
    unsettledLetters > 0 && `${unsettledLetters} dead letter(s)`,
  ];
  const ways = (undo: boolean): string =>
    [
      messages > 0 && `skip the messages with undo: ${undo}`,
      unsettledLetters > 0 && `discard the letters with undo: ${undo}`,
    ]
      .filter(Boolean)
      .join(' and ');
  throw new RedisMessagingError(
    'STEPS_TO_UNDO',
    `${counts.filter(Boolean).join(' and ')} of ${title} have steps to undo, or children that run, so it was not removed. To undo them, ${ways(true)}, and run the group's handler until it has finished. To leave their work as it is, ${ways(false)}.`,
  );
}
