import { type Order, orderOf } from './order.js';

/** What a handler answers, to a caller or to a parent. */
export interface Receipt {
  id: number;
  total: number;
}

export const receiptOf = ({ id, amount }: Order): Receipt => ({ id, total: amount + id });

export function checkReceipt(reply: unknown, order: Order): void {
  const { id, total } = receiptOf(order);
  const receipt = reply as Partial<Receipt> | undefined;
  if (receipt?.id !== id || receipt.total !== total) {
    throw new Error(`Order ${id} was answered with ${JSON.stringify(reply)}.`);
  }
}

export const CHILDREN = 1000;

export const childrenOf = ({ id }: Order): Order[] =>
  Array.from({ length: CHILDREN }, (_, index) => orderOf(id * CHILDREN + index));

/** A parent's own receipt, which it gives only if it has the right one from each child. */
export function receiptOfParent(parent: Order, results: Receipt[]): Receipt {
  const inOrder = results.toSorted((a, b) => a.id - b.id);
  for (const [index, child] of childrenOf(parent).entries()) checkReceipt(inOrder[index], child);
  return receiptOf(parent);
}
