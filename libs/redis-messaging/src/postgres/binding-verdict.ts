/** Which Redis the rows of one prefix are for, as Postgres records it. */
export interface BindingRecord {
  /** A random value that this Redis holds too. Unset until a process has reached it. */
  readonly token?: string | undefined;
  /** The token before the last deliberate move. */
  readonly formerToken?: string | undefined;
  /** The addresses under which processes have reached it, the latest last. */
  readonly addresses: readonly string[];
  /** Its `run_id` and its replication ids, each with the database. */
  readonly servers: readonly string[];
}

export interface StoredBinding extends BindingRecord {
  readonly revision: number;
}

/** What a process knows of its own Redis. */
export interface Evidence {
  readonly address: string;
  readonly servers: readonly string[];
  readonly hasToken: boolean;
  /** The token that this process last confirmed. */
  readonly confirmedToken: string | undefined;
  readonly movedFrom: string | undefined;
}

/**
 * - `same`: it is the recorded Redis, though perhaps flushed.
 * - `take`: there is no recorded Redis.
 * - `move`: the app asks to replace the recorded Redis.
 * - `left`: another process has done so, and this one still runs on the old Redis.
 * - `other`: it is another Redis.
 */
export type Verdict = 'same' | 'take' | 'move' | 'left' | 'other';

export function judge(binding: StoredBinding | undefined, own: Evidence): Verdict {
  if (!binding) return 'take';
  const { token, formerToken, addresses, servers } = binding;
  const { confirmedToken, movedFrom } = own;
  const asksToMove = !confirmedToken && movedFrom !== undefined && addresses.includes(movedFrom);
  // A copy of the old Redis has its token, and the old one's relays must stop all the same.
  if (asksToMove && movedFrom !== own.address) return 'move';
  if (own.hasToken || own.servers.some((server) => servers.includes(server))) return 'same';
  if (confirmedToken && confirmedToken === token) return 'same';
  if (confirmedToken && confirmedToken === formerToken) return 'left';
  if (asksToMove) return 'move';
  // Two hosts can each have a "redis:6379", so the address counts only until there is a token.
  return !token && addresses.includes(own.address) ? 'take' : 'other';
}
