import { defineSignal, defineStream } from 'nestjs-redis-messaging';
import { z } from 'zod';
import { userIdSchema } from '../users.js';

const TEXT = 'must be text of 1 to 100 characters';
const CENTS = 'must be a whole number of cents, from 1 to 99999999';

// Each takes text or a number, since `redis-cli` can send only text.
const text = z
  .union([z.string(), z.int().transform(String)], TEXT)
  .pipe(z.string().trim().min(1, TEXT).max(100, TEXT));
const cents = z
  .union([z.number(), z.string().trim().regex(/^\d+$/, CENTS).transform(Number)], CENTS)
  .pipe(z.int(CENTS).min(1, CENTS).max(99_999_999, CENTS));

/** The payment provider's token. */
export const cardSchema = text.default('tok_ok');

/** A checkout, or another program's order: `XADD orders * order_id 8412 amount 4999`. */
export const placedSchema = z
  .object({
    /** It is the id of the order and of its job too. */
    checkoutId: text.optional(),
    userId: userIdSchema.default('guest'),
    order_id: text.optional(),
    item: text.optional(),
    amount: cents,
    card: cardSchema,
  })
  .refine(({ order_id, item }) => order_id ?? item, 'needs an order_id or an item');

export const PlacedOrders = defineStream('orders', { schema: placedSchema });
export const Packed = defineSignal<{ parcelId: string }>(PlacedOrders, 'packed');

export type PlacedOrder = z.output<typeof placedSchema>;

export interface Order {
  /** Its checkout's id, or else the id of the message that placed it. Either is the same on every run. */
  id: string;
  /** In epoch ms. An order whose id is its message's has its time there. */
  placedAt?: number | undefined;
  userId: string;
  item: string;
  /** In cents. */
  amount: number;
  /** Another program's own id for it. */
  reference?: string | undefined;
}
