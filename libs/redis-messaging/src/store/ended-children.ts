import { FIND_GONE, FORGET_CHILDREN } from '../redis/scripts.generated.js';
import type { ParentAddress } from '../wire/job.js';
import { StreamKeys } from '../wire/keys.js';
import type { GroupScript } from './group-script.js';

interface Group {
  run<Result>(script: GroupScript, args: readonly string[]): Promise<Result>;
}

/** A child of which only its generations are left. See lua/store/child_generations.lua. */
export type EndedChild = [subject: string, note: string, parentAddress: string];

/**
 * Deletes the generations of each child whose parent can't run again. The parent may be on another
 * node. Resolves to the number of children forgotten.
 */
export async function forgetEndedChildren(
  store: Group,
  children: readonly EndedChild[],
  storeAt: (keys: StreamKeys, group: string) => Group,
): Promise<number> {
  const byGroup = new Map<string, { address: ParentAddress; child: string[] }[]>();
  for (const [subject, note, parent] of children) {
    const address = JSON.parse(parent) as ParentAddress;
    const group = JSON.stringify(address.slice(0, 2));
    byGroup.set(group, [...(byGroup.get(group) ?? []), { address, child: [subject, note] }]);
  }
  const forgotten: string[][] = [];
  for (const members of byGroup.values()) {
    const [stream, group] = members[0]!.address;
    const ids = members.map(({ address: [, , id] }) => id);
    const gone = await storeAt(StreamKeys.at(stream), group).run<string[]>(FIND_GONE, ids);
    forgotten.push(...members.filter((_, at) => gone.includes(ids[at]!)).map(({ child }) => child));
  }
  if (forgotten.length > 0) await store.run(FORGET_CHILDREN, forgotten.flat());
  return forgotten.length;
}
