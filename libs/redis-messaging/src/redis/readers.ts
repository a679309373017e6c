import { performance } from 'node:perf_hooks';
import { type Alerts, type Claim, Reader, type ReaderMember } from './reader.js';
import type { Server } from './server.js';

const MAX_READERS = 6;
/** A reader with more members than this is crowded: each of its waits is a long command. */
const CROWD = 50;
const MAX_BUSY = 16;
/** A member is busy if it has waited twice within this time. */
const BUSY_MS = 1000;

interface Membership {
  /** The reader that it joined, and goes back to when it is no longer busy. */
  readonly home: Reader;
  reader: Reader;
  waitedAt: number;
}

/**
 * Shares a few blocking connections among all the consumers of a process. A reader names all its
 * streams again after each message. So the busy members of crowded readers move to one more reader,
 * where a message costs nothing for the quiet streams.
 */
export class Readers {
  /** Both are by Cluster slot, or under `undefined` on any other server. */
  private readonly pools = new Map<number | undefined, Reader[]>();
  private readonly forBusy = new Map<number | undefined, Reader>();
  private readonly memberships = new Map<ReaderMember, Membership>();

  constructor(
    private readonly server: Server,
    private readonly maxReaders: number = MAX_READERS,
  ) {}

  get memberCount(): number {
    return this.memberships.size;
  }

  join(member: ReaderMember): void {
    const slot = this.slotOf(member);
    const pool = this.pools.get(slot) ?? [];
    this.pools.set(slot, pool);
    const hasRoom = pool.length < (slot === undefined ? this.maxReaders : 1);
    const reader = hasRoom ? new Reader(this.server, member.keys) : bestFor(member, pool);
    if (hasRoom) pool.push(reader);
    reader.members.add(member);
    this.memberships.set(member, { home: reader, reader, waitedAt: -Infinity });
  }

  /** As `Reader.wait`. It resolves at once for a member that has left. */
  wait(member: ReaderMember, after: string, claim: Claim, alerts?: Alerts): Promise<void> {
    const membership = this.memberships.get(member);
    if (!membership) return Promise.resolve();
    if (membership.home.members.size > CROWD && !member.keys.list)
      this.moveIfBusy(member, membership);
    const { home, reader } = membership;
    return (reader.isConnected ? reader : home).wait(member, after, claim, alerts);
  }

  /** Ends a member's wait early. */
  cancel(member: ReaderMember): void {
    const { home, reader } = this.memberships.get(member) ?? {};
    for (const each of new Set([home, reader])) each?.cancel(member);
  }

  isConnected(member: ReaderMember): boolean {
    const { home, reader } = this.memberships.get(member) ?? {};
    return Boolean(reader?.isConnected || home?.isConnected);
  }

  /** Ends the member's wait. A reader closes with its last member. */
  async leave(member: ReaderMember): Promise<void> {
    const { home, reader } = this.memberships.get(member)!;
    this.memberships.delete(member);
    await Promise.all([...new Set([home, reader])].map((each) => this.remove(member, each)));
  }

  private moveIfBusy(member: ReaderMember, membership: Membership): void {
    const now = performance.now();
    const isBusy = now - membership.waitedAt < BUSY_MS;
    membership.waitedAt = now;
    if (!isBusy) return;

    const slot = this.slotOf(member);
    const reader = this.forBusy.get(slot) ?? new Reader(this.server, member.keys);
    this.forBusy.set(slot, reader);
    for (const other of reader.members) {
      const its = this.memberships.get(other)!;
      if (now - its.waitedAt < BUSY_MS) continue;
      its.reader = its.home;
      reader.members.delete(other);
      reader.cancel(other);
    }
    if (reader.members.size === MAX_BUSY) return;
    reader.members.add(member);
    membership.reader = reader;
  }

  private async remove(member: ReaderMember, reader: Reader): Promise<void> {
    reader.members.delete(member);
    if (reader.members.size > 0) return reader.cancel(member);
    const slot = this.slotOf(member);
    if (this.forBusy.get(slot) === reader) this.forBusy.delete(slot);
    const others = this.pools.get(slot)?.filter((each) => each !== reader) ?? [];
    if (others.length > 0) this.pools.set(slot, others);
    else this.pools.delete(slot);
    await reader.close();
  }

  private slotOf({ keys }: ReaderMember): number | undefined {
    return this.server.slotOf(keys.stream);
  }
}

/** The least shared reader, and one of the member's own kind if there is any, since a shared list is polled. */
function bestFor({ keys }: ReaderMember, pool: readonly Reader[]): Reader {
  const alike = pool.filter(({ members: [first] }) => !first!.keys.list === !keys.list);
  return (alike.length > 0 ? alike : pool).reduce((best, each) =>
    each.members.size < best.members.size ? each : best,
  );
}
