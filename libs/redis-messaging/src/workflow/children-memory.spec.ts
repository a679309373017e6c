import { expect, test } from '@jest/globals';
import { MAX_WAITING_BYTES } from '../redis/write-memory.js';
import { ChildrenMemory } from './children-memory.js';

const MOST = Math.ceil(MAX_WAITING_BYTES * 0.6);

test('a set that no process could hold is a bad call', () => {
  const set = new ChildrenMemory('mails');
  set.add(MOST);
  expect(() => set.add(MOST)).toThrow(expect.objectContaining({ code: 'INVALID_OPTION' }));
  set.release();
});

test('a set that finds no room is not sent, and fits once the other has gone', () => {
  const [first, second] = [new ChildrenMemory('mails'), new ChildrenMemory('texts')];
  first.add(MOST);
  expect(() => second.add(MOST)).toThrow(expect.objectContaining({ outcome: 'not-sent' }));
  first.release();
  expect(() => second.add(MOST)).not.toThrow();
  second.release();
});
