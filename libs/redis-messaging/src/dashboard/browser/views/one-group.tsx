import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { GroupDetails, StreamDetails } from '../../../admin/stream-stats.js';
import { count } from '../../../wire/format.js';
import { route } from '../route.js';
import { GroupChoice } from '../widgets/controls.js';
import { Empty } from '../widgets/layout.js';

interface OneGroupProps {
  readonly stream: StreamDetails;
  /** Where the address names no group, the one with the most of this is shown. */
  readonly size: (group: GroupDetails) => number;
  readonly children: (group: string, choice: VNode) => VNode;
}

/** For a view that shows one group at a time. */
export function OneGroup({ stream: { groups }, size, children }: OneGroupProps): VNode {
  // It is chosen once, so that the view never turns to another group by itself.
  const largest = useMemo(
    () => groups.toSorted((a, b) => size(b) - size(a))[0]?.name,
    [groups.length > 0],
  );
  const { group = largest } = route();
  if (group === undefined) return <NoGroups />;
  const choices = groups.map((each) => [each.name, `${each.name} · ${count(size(each))}`] as const);
  return children(group, <GroupChoice chosen={group} choices={choices} />);
}

export function NoGroups(): VNode {
  return (
    <div class="card">
      <Empty title="No groups">A group appears when its handler first boots.</Empty>
    </div>
  );
}
