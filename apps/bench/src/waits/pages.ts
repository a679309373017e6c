import type { RedisMessagingAdmin } from 'nestjs-redis-messaging';
import { GROUP } from '../contenders/contender.js';
import { percentile } from '../report/statistics.js';

const PAGE = 100;
const PAGES = 10;
const PASSES = 10;

/** The median µs for a page of suspended messages, by state and by signal in turn. There must be 1,000. */
export async function timePages(admin: RedisMessagingAdmin, stream: string): Promise<number> {
  const times: number[] = [];
  for (let pass = 0; pass < PASSES; pass++) {
    const filter = pass % 2 === 0 ? { state: 'suspended' as const } : { waitingFor: 'packed' };
    let after: string | undefined;
    for (let page = 0; page < PAGES; page++) {
      const start = performance.now();
      const entries = await admin.pending(stream, { group: GROUP, ...filter, limit: PAGE, after });
      times.push((performance.now() - start) * 1000);
      if (entries.length < PAGE) throw new Error(`A page had only ${entries.length} messages.`);
      after = entries.at(-1)!.id;
    }
  }
  return percentile(times, 50);
}
