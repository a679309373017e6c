import { GroupScript } from '../group-script.js';
import { CLAIM } from '../lua/claim.js';
import { CONSUMER_NAMES } from '../lua/consumer-names.js';
import { PENDING } from '../lua/pending.js';

/**
 * Renews the leases that this consumer still has. A bare XCLAIM would steal back a lost one.
 *
 * Arguments: a ref and its delivery count, for each message. Result: for each, a `Renewal`.
 */
export const RENEW: GroupScript = new GroupScript(
  [CONSUMER_NAMES, PENDING, CLAIM],
  `
  local has_slot_limits = redis.call('GET', lines_in_use) == 'slots'
  local function renew(ref, count)
    if not is_mine(ref, count) then return 0 end
    -- Claiming a trimmed entry would free its key or its slot while it still runs. So it keeps what is left of
    -- its lease, and is told that it is lost before a sweep can pass the key on.
    if (has_slot_limits or redis.call('HEXISTS', heads, id_of(ref)) == 1) and not entry_of(ref) then
      return pending_row(ref)[3] < lease_of(me) * 0.7 and 1 or 0
    end
    return claim(ref, me, 'JUSTID') and 1 or 2
  end

  local renewals = {}
  for i = 1, #args, 2 do renewals[#renewals + 1] = renew(args[i], args[i + 1]) end
  return renewals
`,
);

export const RENEWALS = ['lost', 'kept', 'trimmed'] as const;
export type Renewal = (typeof RENEWALS)[number];
