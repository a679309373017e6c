/** What this package's other parts need of a context, which may come from its other build, ESM or CommonJS. */
export interface ContextHooks {
  /** What tells this work from all other: the stream's key, the group, the message, and any step that was undone before. */
  scope(): Promise<readonly string[]>;
  /** Runs an action that must not wait, and that no suspension may cut short. */
  uninterrupted<T>(action: () => T): Promise<Awaited<T>>;
  /** Settles as the handler's call does, or resolves to `'halted'` if that never will. */
  supervise(call: Promise<void>): Promise<void | 'halted'>;
  /** Whether any step of the message has an undo. */
  hasUndo(): boolean;
  /** Has the log lines about this message written in the caller's async context. */
  logHere(): void;
}

export const HOOKS: unique symbol = Symbol.for('nestjs-redis-messaging.hooks');

export function hooksOf(context: unknown): ContextHooks | undefined {
  return (context as { [HOOKS]?: ContextHooks } | undefined)?.[HOOKS];
}
