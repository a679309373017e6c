import type { VNode } from 'preact';
import type { GroupDetails } from '../../../admin/stream-stats.js';
import { Badge } from './layout.js';

export function GroupState({ group }: { readonly group: GroupDetails }): VNode {
  if (group.isPaused) return <Badge tone="warn">Paused</Badge>;
  return group.consumers === 0 ? <Badge>No consumer</Badge> : <Badge tone="good">Fine</Badge>;
}
