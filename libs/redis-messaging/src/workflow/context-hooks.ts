/** What this package's other parts need of a context, which may come from its other build, ESM or CommonJS. */
export interface ContextHooks {
  /**
   * What uniquely identifies this work: the stream's key, the group, the message and, inside a step
   * that was undone before, the step's key.
   */
  scope(): Promise<readonly string[]>;
  /** Runs an action that must not wait, and that no suspension may cut short. */
  uninterrupted<T>(action: () => T): Promise<Awaited<T>>;
  /** Settles as the handler's call does, or resolves to `'halted'` if that never will. */
  supervise(call: Promise<void>): Promise<void | 'halted'>;
  /** Whether any step of the message has an undo. */
  hasUndo(): boolean;
  /** Makes log lines about this message use the caller's async context. */
  logHere(): void;
}

export const HOOKS: unique symbol = Symbol.for('nestjs-redis-messaging.hooks');

export function hooksOf(context: unknown): ContextHooks | undefined {
  return (context as { [HOOKS]?: ContextHooks } | undefined)?.[HOOKS];
}
