import { RedisMessagingError } from '../errors.js';

/** Replies that say "not now": the command did nothing, and will work once Redis is back. */
const PASSING = /^(LOADING|BUSY|READONLY|MASTERDOWN|UNBLOCKED|TRYAGAIN|CLUSTERDOWN|MOVED|ASK)\b/;

/** A command that failed. Unlike ioredis's errors, it holds neither arguments nor a password. */
export class CallError extends RedisMessagingError {
  override readonly name: string = 'CallError';

  constructor(
    readonly sendState: 'not-sent' | 'unanswered' | 'refused',
    message: string,
  ) {
    super(
      sendState !== 'refused' || PASSING.test(message) ? 'REDIS_UNAVAILABLE' : 'REDIS_REFUSED',
      message,
    );
  }
}

/** A write that this process did not send, because its server can evict keys. */
export class EvictionError extends CallError {
  constructor(message: string) {
    super('refused', message);
  }
}

/** Whether Redis refused a command with this error code, such as `NOGROUP`. */
export function isRefusal(error: unknown, code: string): boolean {
  return (
    error instanceof CallError && error.sendState === 'refused' && error.message.startsWith(code)
  );
}

/** Whether the server says that it has become a replica, to a write or to a command that was blocked. */
export function isDemotion(error: unknown): boolean {
  return isRefusal(error, 'READONLY') || isRefusal(error, 'UNBLOCKED force unblock');
}

/** Whether Redis takes no write at all, because its disk failed or it has too few replicas. */
export function refusesWrites(error: unknown): boolean {
  return isRefusal(error, 'MISCONF') || isRefusal(error, 'NOREPLICAS');
}

/** Whether an error is part of an outage, which is reported once and not for each command. */
export function isOutage(error: unknown): boolean {
  return error instanceof CallError && error.code === 'REDIS_UNAVAILABLE';
}
