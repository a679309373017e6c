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
  /** The ms since a process last found the token in that Redis. */
  readonly unseenFor: number;
  /** Whether any row waits in the outbox, or has been set aside. */
  readonly hasRows: boolean;
}

/** What a process knows of its own Redis. */
export interface Evidence {
  readonly address: string;
  readonly servers: readonly string[];
  /** The server has run for at least this many ms. */
  readonly uptime: number;
  readonly hasToken: boolean;
  /** The token that this process last confirmed. */
  readonly confirmedToken: string | undefined;
  readonly movedFrom: string | undefined;
}

/**
 * - `same`: it is the recorded Redis, though perhaps flushed.
 * - `take`: there is no recorded Redis, or it seems to have restarted empty and no row is at stake.
 * - `move`: the app asks to replace the recorded Redis.
 * - `left`: another process has done so, and this one still runs on the old Redis.
 * - `wait`: a process of the recorded Redis may be about to show that it is still there.
 * - `other`: it is another Redis.
 */
export type Verdict = 'same' | 'take' | 'move' | 'left' | 'wait' | 'other';

/** How often each process checks its Redis, and records that it has seen it. */
export const CHECK_PERIOD_MS = 2000;
const SILENCE_MS = 2.5 * CHECK_PERIOD_MS;
/** Redis counts its uptime in whole seconds. */
const UPTIME_MARGIN_MS = 2000;

export function judge(binding: StoredBinding | undefined, own: Evidence): Verdict {
  if (!binding) return 'take';
  const { token, formerToken, addresses, servers, unseenFor, hasRows } = binding;
  const { confirmedToken, movedFrom } = own;
  const asksToMove = !confirmedToken && movedFrom !== undefined && addresses.includes(movedFrom);
  // A copy of the old Redis has its token, and the old one's relays must stop all the same.
  if (asksToMove && movedFrom !== own.address) return 'move';
  if (own.hasToken || own.servers.some((server) => servers.includes(server))) return 'same';
  if (confirmedToken && confirmedToken === token) return 'same';
  if (confirmedToken && confirmedToken === formerToken) return 'left';
  if (asksToMove) return 'move';
  if (!addresses.includes(own.address)) return 'other';
  if (!token) return 'take';
  // Two hosts can each have a "redis:6379", so rows never go by the address alone.
  // A restarted server never ran beside the recorded one.
  if (hasRows || own.uptime > unseenFor + UPTIME_MARGIN_MS) return 'other';
  return unseenFor < SILENCE_MS ? 'wait' : 'take';
}
