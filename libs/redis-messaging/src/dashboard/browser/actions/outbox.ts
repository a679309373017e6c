import { plural } from '../../../wire/format.js';
import { perform } from './perform.js';

function reportResent(rows: number): string {
  return rows > 0 ? `Put ${plural(rows, 'row')} back in the backlog.` : 'No such row was left.';
}

export function resendRow(id: string): Promise<boolean> {
  return perform({
    name: 'outbox-resend',
    query: { ids: id },
    verb: 'Send again',
    report: reportResent,
  });
}

export function resendAllRows(): Promise<boolean> {
  return perform({
    name: 'outbox-resend',
    query: { confirm: 'false' },
    verb: 'Send all again',
    ifNone: 'No row is set aside.',
    report: reportResent,
  });
}

export function discardRow(id: string): Promise<boolean> {
  return perform({
    name: 'outbox-discard',
    query: { ids: id },
    verb: 'Discard',
    destroys: true,
    first: {
      text: `This would delete row ${id} for good. Any rows held behind it would be sent without it.`,
    },
    report: (rows) => (rows > 0 ? `Discarded ${plural(rows, 'row')}.` : 'No such row was left.'),
  });
}
