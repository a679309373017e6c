import { expect, it } from '@jest/globals';
import { orderOf } from './order.js';
import { checkReceipt, childrenOf, receiptOf, receiptOfParent } from './receipt.js';

it("refuses a missing reply, and another order's", () => {
  expect(() => checkReceipt(receiptOf(orderOf(1)), orderOf(1))).not.toThrow();
  expect(() => checkReceipt(undefined, orderOf(1))).toThrow('Order 1');
  expect(() => checkReceipt(receiptOf(orderOf(2)), orderOf(1))).toThrow('Order 1');
});

it("takes the children's results in any order, and needs them all", () => {
  const parent = orderOf(3);
  const results = childrenOf(parent).map(receiptOf);
  expect(receiptOfParent(parent, results.toReversed())).toEqual(receiptOf(parent));
  expect(() => receiptOfParent(parent, results.slice(0, -1))).toThrow('Order 3999');
});
