import type { AddOptions, Priority } from 'nestjs-redis-messaging';
import type { Order } from '../order.js';
import type { Setup } from './contender.js';

const PRIORITIES: Priority[] = ['high', 'normal', 'low'];

/** The key or priority that the settings give an order, if any. */
export function addOptionsOf({ count, settings }: Setup, order: Order): AddOptions | undefined {
  if (settings.ordered) return { key: order.userId };
  if (settings.priorities) return { priority: PRIORITIES[order.id % PRIORITIES.length] };
  if (settings.fairKeys) return { key: `user-${order.id % settings.fairKeys}` };
  // The whole backlog is one key's, and the orders that follow it are other keys'.
  if (settings.keyRate) return { key: order.id < count ? 'newsletter' : order.userId };
  return undefined;
}
