import type { Change } from './order-events.js';

export const STAGES = ['charging', 'warehouse', 'shipped', 'stopped'] as const;
export type Stage = (typeof STAGES)[number];

const STAGE_AFTER: Record<Change['what'], Stage> = {
  reserved: 'charging',
  declined: 'charging',
  charged: 'warehouse',
  'already charged': 'warehouse',
  packed: 'warehouse',
  shipped: 'shipped',
  review: 'shipped',
  cancelled: 'stopped',
  unanswered: 'stopped',
  refunded: 'stopped',
  released: 'stopped',
  failed: 'stopped',
};

/** Shipping and cancelling are final. A failed order goes on when it is redriven. */
export function stageOf(history: readonly Change[]): Stage {
  const decisive = history.find(({ what }) => what === 'shipped' || what === 'cancelled');
  // The warehouse's answer can come late, and by itself it starts nothing.
  const latest = decisive ?? history.findLast(({ what }) => what !== 'packed');
  return latest ? STAGE_AFTER[latest.what] : 'charging';
}
