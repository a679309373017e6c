/**
 * The state of a message that a group has read and not finished: `'held'` by a consumer,
 * `'retrying'` later, `'released'` for any process to start, or `'waiting'` for its turn or for an
 * earlier message with its key.
 */
export type PendingState = 'held' | 'retrying' | 'released' | 'waiting';

/**
 * Where a message is in one group. `'finished'` covers every message that the group is done with:
 * handled, expired, skipped, discarded, or added before the group's start.
 */
export type MessageState = 'unread' | PendingState | 'suspended' | 'dead-letter' | 'finished';

/** What users call each state of docs/internals/states.md. */
export const PUBLIC_STATES = {
  unread: 'unread',
  blocked: 'waiting',
  queued: 'waiting',
  released: 'released',
  resumed: 'unread',
  undoing: 'unread',
  running: 'held',
  delayed: 'retrying',
  suspended: 'suspended',
  dead: 'dead-letter',
  dropped: 'finished',
  done: 'finished',
} as const satisfies Record<string, MessageState>;

/** The states that a public name stands for. */
export function statesNamed(name: MessageState): StateName[] {
  return (Object.keys(PUBLIC_STATES) as StateName[]).filter((each) => PUBLIC_STATES[each] === name);
}

/** The name by which scripts report a state. */
export type StateName = keyof typeof PUBLIC_STATES;
