import type { MessagingClient } from '../client/messaging-client.js';
import type { OutboxAdmin } from '../outbox-hooks.js';
import type { FlagName, Flags } from './flags.js';
import type { Terminal } from './terminal.js';

/** The services that an app can inject. A command uses nothing else. */
export type Services = Omit<MessagingClient, 'close'>;

/** What a command works with. */
export interface Invocation {
  /** The words after the command's name. There are as many as its `arity` allows. */
  readonly words: readonly [string, ...string[]];
  readonly flags: Flags;
  /** Connected and never started, so it runs no handler, trims nothing and promotes no schedule. */
  readonly engine: Services;
  readonly maxMessageBytes: number;
  readonly terminal: Terminal;
  /** Connects to Postgres. Resolves to `undefined` if no database is given. */
  readonly openOutbox: () => Promise<OutboxAdmin | undefined>;
}

export interface Command {
  readonly name: string;
  /** Its arguments, as `--help` shows them. */
  readonly usage: string;
  readonly arity: readonly [least: number, most: number];
  readonly summary: string;
  readonly details?: readonly string[];
  readonly examples: readonly string[];
  readonly flags: readonly FlagName[];
  /** Its own line in `--help`, for an option that means something else here. */
  readonly flagHelp?: Readonly<Partial<Record<FlagName, string>>>;
  /** Resolves to the exit code, where that isn't 0. */
  run(invocation: Invocation): Promise<number | void>;
}
