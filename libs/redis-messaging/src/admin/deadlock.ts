import type { ParentAddress } from '../jobs/child-jobs.js';
import { BLOCKED_CHILDREN, BLOCKED_PARENT } from '../redis/scripts.generated.js';
import type { Runtime } from '../runtime.js';
import { GroupStore } from '../store/group-store.js';
import { StreamKeys } from '../wire/keys.js';

/** An ordered key of one group. */
export interface OrderedKey {
  readonly stream: string;
  readonly group: string;
  readonly key: string;
}

/** A child's parent, as the JSON of a `ParentAddress`, and the token of the set that it waits for. */
export type ParentLink = [parent: string, token: string];
type BlockedChild = [awaitedKey: string, link: ParentLink];
type BlockedParent = [heldKey: string | null, link: ParentLink | null];

/** The message that holds the first key waits for a child that is blocked on the second. Each is an `OrderedKey` as JSON. */
type Edge = readonly [holder: string, awaited: string];

/** These bound the cost of a search. */
const MOST_GROUPS = 5;
const MOST_PARENTS_PER_GROUP = 400;

/**
 * Finds ordered keys that are deadlocked: each is held by a message whose child waits for another
 * of the keys. Returns none unless at least one key is in the group `start`. The search follows
 * parents into other streams.
 */
export async function findDeadlock(runtime: Runtime, start: GroupStore): Promise<OrderedKey[]> {
  const stores = new Map([[JSON.stringify(start.names), start]]);
  const edges: Edge[] = [];
  for (const store of stores.values()) {
    const children = await store.run<BlockedChild[]>(BLOCKED_CHILDREN, [], runtime.redis);
    const ancestry = new Ancestry(runtime);
    const follow = async ([awaited, link]: BlockedChild): Promise<void> => {
      for (const [holder, key] of await ancestry.keysAbove(link)) {
        edges.push([nodeOf(holder, key), nodeOf(store, awaited)]);
        const name = JSON.stringify(holder.names);
        if (stores.size < MOST_GROUPS && !stores.has(name)) stores.set(name, holder);
      }
    };
    await Promise.all(children.map(follow));
  }
  const keys = nodesInCycles(edges).map((node) => JSON.parse(node) as OrderedKey);
  const isOwn = ({ stream, group }: OrderedKey): boolean =>
    stream === start.keys.name && group === start.name;
  return keys.some(isOwn) ? keys : [];
}

type HeldKey = [store: GroupStore, key: string];

/** Reads each parent once, however many of its children wait. */
class Ancestry {
  private readonly known = new Map<string, Promise<HeldKey[]>>();

  constructor(private readonly runtime: Runtime) {}

  /**
   * The keys that a child's ancestors hold. It stops at the first ancestor that a deadline or a
   * signal could wake.
   */
  async keysAbove(link: ParentLink): Promise<HeldKey[]> {
    const [, token] = link;
    if (!this.known.has(token) && this.known.size < MOST_PARENTS_PER_GROUP)
      this.known.set(token, this.read(link));
    return this.known.get(token) ?? [];
  }

  private async read([parent, token]: ParentLink): Promise<HeldKey[]> {
    const { runtime } = this;
    const [stream, group, id] = JSON.parse(parent) as ParentAddress;
    const store = new GroupStore(runtime, StreamKeys.at(stream), group);
    const [key, link] =
      (await store.run<BlockedParent | null>(BLOCKED_PARENT, [id, token], runtime.redis)) ?? [];
    const above = link ? await this.keysAbove(link) : [];
    return key ? [[store, key], ...above] : above;
  }
}

function nodeOf({ names }: GroupStore, key: string): string {
  return JSON.stringify({ ...names, key: String(key) } satisfies OrderedKey);
}

/**
 * Finds the keys in cycles, by repeatedly dropping each edge that has no edge before it or none
 * after it.
 */
function nodesInCycles(edges: readonly Edge[]): string[] {
  const holders = new Set(edges.map(([holder]) => holder));
  const awaited = new Set(edges.map(([, key]) => key));
  const kept = edges.filter(([holder, key]) => awaited.has(holder) && holders.has(key));
  return kept.length === edges.length ? [...holders].sort() : nodesInCycles(kept);
}
