import { ALLOW_OOM, Script } from '../../redis/script.js';

/**
 * Lets a relay's receipt expire, unless a later batch, which may be unfinished, has replaced it.
 *
 * Keys: receipt. Arguments: batch number, the receipt's life in ms.
 */
export const EXPIRE_RECEIPT: Script = new Script(`${ALLOW_OOM}
local receipt = redis.call('GET', KEYS[1])
if receipt and tonumber(string.match(receipt, '^%d+')) <= tonumber(ARGV[1]) then
  redis.call('PEXPIRE', KEYS[1], ARGV[2])
end
`);
