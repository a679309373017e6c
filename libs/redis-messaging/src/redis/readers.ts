import type { Server } from './server.js';
import { Reader, type ReaderMember } from './reader.js';

/** With those for commands, writes, subscriptions and jobs' results, a process stays within ten connections. */
const MAX_READERS = 6;

/** Shares a few blocking connections among all the consumers of a process. */
export class Readers {
  /** By Cluster slot, or under `undefined` on any other server. */
  private readonly pools = new Map<number | undefined, Reader[]>();

  constructor(
    private readonly server: Server,
    private readonly size: number = MAX_READERS,
  ) {}

  join(member: ReaderMember): Reader {
    const slot = this.server.slotOf(member.keys.stream);
    const pool = this.pools.get(slot) ?? [];
    this.pools.set(slot, pool);
    const hasRoom = pool.length < (slot === undefined ? this.size : 1);
    const reader = hasRoom ? new Reader(this.server, member.keys) : bestFor(member, pool);
    if (hasRoom) pool.push(reader);
    reader.members.add(member);
    return reader;
  }

  /** Ends the consumer's wait. A reader closes with its last consumer. */
  async leave(member: ReaderMember, reader: Reader): Promise<void> {
    reader.members.delete(member);
    if (reader.members.size > 0) return reader.cancel(member);
    const slot = this.server.slotOf(member.keys.stream);
    const others = this.pools.get(slot)!.filter((each) => each !== reader);
    if (others.length > 0) this.pools.set(slot, others);
    else this.pools.delete(slot);
    await reader.close();
  }
}

/** The least shared reader, and one of the member's own kind if there is any, since a shared list is polled. */
function bestFor({ keys }: ReaderMember, pool: readonly Reader[]): Reader {
  const alike = pool.filter(({ members: [first] }) => !first!.keys.list === !keys.list);
  return (alike.length > 0 ? alike : pool).reduce((best, each) =>
    each.members.size < best.members.size ? each : best,
  );
}
