/** A stream that this package keeps beside a user's stream or queue. */
export interface HelperStream {
  /** The key prefix that it shares with the other keys of its stream or queue. */
  readonly base: string;
  /** A queue's jobs in progress, dead letters, or a stream of one group or process. */
  readonly role: 'jobs' | 'dlq' | 'private';
}

const HELPER =
  /^([^{]*\{[^}]+\}.*?):(jobs$|dlq$|redriven:|woken:|bulk-reads:|(?:wake|changes):[\da-f]{12}$)/s;

/** Parses the key of a helper stream. Returns `undefined` for any other key. */
export function helperStreamAt(key: string): HelperStream | undefined {
  const [, base, role] = HELPER.exec(key) ?? [];
  if (base === undefined) return undefined;
  return { base, role: role === 'jobs' || role === 'dlq' ? role : 'private' };
}
