import type { ConnectionOptions } from '../../../libs/redis-messaging/src/options/connection-options.js';
import type { EncryptionOptions } from '../../../libs/redis-messaging/src/options/encryption-options.js';

export type Role = 'producer' | 'worker';

/** The exit code of a handler that ends its process. */
export const HANDLER_EXIT = 70;

/** A build of the orders' handler. */
export interface Release {
  readonly version: number;
  readonly deployedAt: number;
}

/** What an app is told when it starts. It is also the token that providers inject. */
export abstract class Assignment {
  abstract readonly role: Role;
  /** Its place among the processes of its role, which its replacement inherits. */
  abstract readonly slot: number;
  abstract readonly seed: number;
  abstract readonly connection: ConnectionOptions;
  abstract readonly encryption: EncryptionOptions | undefined;
  abstract readonly databaseUrl: string;
  abstract readonly ledger: string;
  abstract readonly release: Release;
  /** A producer sends `firstMessage` and then every `stride`th number, so that none repeats. */
  abstract readonly firstMessage: number;
  abstract readonly stride: number;
  /** Message `n` is due `n * interval` ms after `startedAt`. */
  abstract readonly startedAt: number;
  abstract readonly interval: number;
}

/** A fault that only the app itself can bring about, with a count, a number of ms, or the task to linger over. */
export interface Order {
  readonly to: 'block' | 'fail' | 'hang' | 'exit' | 'poison' | 'linger';
  readonly amount: number;
}
