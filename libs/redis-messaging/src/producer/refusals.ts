import { RedisMessagingError } from '../errors.js';
import { RUNS } from '../wire/constants.generated.js';
import type { StreamKeys } from '../wire/keys.js';
import type { Operation } from './operations.js';

export function unknownGroup(stream: string, group: string): RedisMessagingError {
  return new RedisMessagingError(
    'NOT_FOUND',
    `"${stream}" has no group "${group}", so nothing was added. Check the name, and start its handler once.`,
  );
}

/** The error for a result of lua/send that refuses a job or a schedule. It is `undefined` for any other result. */
export function refusalOf(
  result: string,
  operation: Operation,
  { name }: StreamKeys,
): RedisMessagingError | undefined {
  if (operation.kind === 'signal') return undefined;
  const { job } = operation.options;
  if (result === RUNS.NO_GROUP) return unknownGroup(name, job!.group);
  if (result !== RUNS.OTHER_GROUP && result !== RUNS.OTHER_TYPE) return undefined;
  const id = operation.kind === 'schedule' ? operation.own!.id : job!.options!.id;
  const other = result === RUNS.OTHER_GROUP ? 'for another group' : 'of another type';
  return new RedisMessagingError(
    'ID_IN_USE',
    `"${name}" has a ${job ? 'job' : 'schedule'} ${other} with the id ${JSON.stringify(id)}, so nothing was added. An id counts for the whole stream, so give each its own.`,
  );
}
