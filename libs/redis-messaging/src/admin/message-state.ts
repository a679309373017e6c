/** `'held'` by a consumer, `'retrying'` later, `'released'` for any to take, or `'waiting'` for its key or its turn. */
export type PendingState = 'held' | 'retrying' | 'released' | 'waiting';

/** Where a message is in one group. `'finished'` covers all that was acknowledged: handled, expired, skipped or discarded. */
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
