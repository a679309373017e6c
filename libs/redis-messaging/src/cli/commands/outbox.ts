import { invalidOption, wholeNumber } from '../../options/checks.js';
import type { OutboxAdmin, OutboxStats } from '../../outbox-hooks.js';
import { ago, count, duration, plural } from '../../wire/format.js';
import type { Command, Invocation } from '../command.js';
import { failIfNone, withConsent } from '../consent.js';
import { shortLabel, valueLine } from '../format.js';
import { POSTGRES_URL } from '../outbox-link.js';
import type { Terminal } from '../terminal.js';

export const outboxList: Command = {
  name: 'outbox list',
  usage: '',
  arity: [0, 0],
  summary: "Show the outbox's backlog, and the rows that Redis refused",
  details: ['A page holds 50, unless --limit is set.'],
  examples: [''],
  flags: ['postgres', 'schema', 'limit', 'after'],
  flagHelp: { after: 'Start after this row' },
  async run(invocation): Promise<void> {
    const { flags, terminal } = invocation;
    const limit = wholeNumber(1, 9999)(flags.limit ?? 50, '--limit');
    const outbox = await outboxOf(invocation);
    const found = await outbox.setAside({ after: flags.after, limit: limit + 1 });
    const [stats, rows] = [await outbox.stats(), found.slice(0, limit)];
    terminal.result({ ...stats, rows }, () => {
      showOutbox(terminal, stats);
      terminal.subtable(
        ['ROW', 'STREAM', 'KEY', 'ADDED', 'ERROR', 'PAYLOAD'],
        rows.map(({ id, stream, key, addedAt, error, payload }) => [
          ['cyan', id],
          stream,
          key ?? '-',
          ago(addedAt.getTime()),
          shortLabel(error),
          valueLine(payload),
        ]),
      );
    });
    if (found.length > limit)
      terminal.note(`There are more. Go on with --after ${rows.at(-1)!.id}`);
  },
};

export const outboxResend: Command = {
  name: 'outbox resend',
  usage: '[ids]',
  arity: [0, Infinity],
  summary: 'Send rows that are set aside again',
  details: ['With no ids, it takes every row. It says how many, and asks first.'],
  examples: ['', '17 18'],
  flags: ['postgres', 'schema', 'yes'],
  async run(invocation): Promise<void> {
    const { terminal, words } = invocation;
    const outbox = await outboxOf(invocation);
    const ids = words.length > 0 ? words : undefined;
    const sent = await withConsent(invocation, (confirm) =>
      outbox.resend({ ids, confirm }).catch(failIfNone),
    );
    terminal.result({ count: sent }, () =>
      terminal.line(`Put ${plural(sent, 'row')} back in the backlog, for the app's relay to send.`),
    );
  },
};

export const outboxDiscard: Command = {
  name: 'outbox discard',
  usage: '<ids>',
  arity: [1, Infinity],
  summary: 'Delete rows that are set aside, for good',
  details: ['The rows held behind them are then sent. It asks first.'],
  examples: ['17 18'],
  flags: ['postgres', 'schema', 'yes'],
  async run(invocation): Promise<void> {
    const { terminal, words: ids } = invocation;
    const outbox = await outboxOf(invocation);
    const deleted = await withConsent(invocation, (confirm) =>
      outbox.discard({ ids, confirm }).catch(failIfNone),
    );
    terminal.result({ count: deleted }, () =>
      terminal.line(`Discarded ${plural(deleted, 'row')}.`),
    );
  },
};

export function showOutbox(terminal: Terminal, stats: OutboxStats): void {
  const { backlog, oldestAge, setAside, held } = stats;
  const age = backlog > 0 ? ` (the oldest for ${duration(oldestAge)})` : '';
  terminal.line(
    ['bold', 'Outbox: '],
    `${count(backlog)} waiting${age}, `,
    setAside > 0 ? ['red', `${count(setAside)} set aside`] : '0 set aside',
    `, ${count(held)} held behind them.`,
  );
}

async function outboxOf({ openOutbox }: Invocation): Promise<OutboxAdmin> {
  const outbox = await openOutbox();
  if (outbox) return outbox;
  throw invalidOption(`No database is given. Set ${POSTGRES_URL}, or pass --postgres.`);
}
