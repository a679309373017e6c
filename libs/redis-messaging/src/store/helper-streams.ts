/** A stream that this package keeps beside a user's stream or queue. */
export interface HelperStream {
  /** The start that its key shares with its owner's other keys. */
  readonly base: string;
  /** A queue's jobs in progress, dead letters, or a stream of one group or process. */
  readonly role: 'jobs' | 'dlq' | 'private';
}

const HELPER =
  /^([^{]*\{[^}]+\}.*?):(jobs$|dlq$|redriven:|woken:|bulk-reads:|(?:wake|changes):[\da-f]{12}$)/s;

/** What a stream's key says of it, if it has the form of a helper's. */
export function helperStreamAt(key: string): HelperStream | undefined {
  const [, base, role] = HELPER.exec(key) ?? [];
  if (base === undefined) return undefined;
  return { base, role: role === 'jobs' || role === 'dlq' ? role : 'private' };
}
