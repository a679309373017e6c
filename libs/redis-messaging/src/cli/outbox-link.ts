import { invalidOption } from '../options/checks.js';
import type { OutboxAdmin } from '../outbox-hooks.js';
import type { OpenOutbox } from '../postgres/open-outbox.js';
import type { Runtime } from '../runtime.js';
import type { Flags } from './flags.js';

export const POSTGRES_URL = 'REDIS_MESSAGING_POSTGRES_URL';

/** The command line's connection to the outbox, which is opened only for a command that asks. */
export class OutboxLink {
  private opened: OpenOutbox | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly flags: Flags,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  async open(): Promise<OutboxAdmin | undefined> {
    const url = (this.flags.postgres ?? this.env[POSTGRES_URL])?.trim();
    if (!url) return undefined;
    // pg is an optional peer.
    const { openOutbox } = await import('../postgres/open-outbox.js').catch((error: unknown) => {
      if (!/Cannot find (package|module) 'pg'/.test(String(error))) throw error;
      throw invalidOption('The outbox needs the package "pg". Install it beside this one.');
    });
    this.opened ??= await openOutbox(this.runtime, url, this.flags.schema);
    return this.opened.admin;
  }

  async close(): Promise<void> {
    await this.opened?.close();
  }
}
