import fc from 'fast-check';
import { expect, test } from '@jest/globals';
import {
  admitsNew,
  admitsTaken,
  advance,
  INITIAL_FETCH_STATE,
  mayFetch,
  nextFetch,
  NO_DEMAND,
} from './fetch-state.js';

const ROOM = { free: 1, room: 4, newRoom: 4 };
const IDLE = { ...INITIAL_FETCH_STATE, take: 'later', isHeldBack: false };

/** A group in Redis and a prefetcher, where each call runs and is answered at moments of its own. */
class Model {
  state = INITIAL_FETCH_STATE;
  /** The steps that are in flight. Each may return the one that follows it. */
  steps = [];
  unread = [];
  released = [];
  buffer = [];
  started = [];
  added = 0;

  apply(event) {
    this.state = advance(this.state, event);
  }

  fetch(demand) {
    const fetch = nextFetch(this.state, demand);
    if (!fetch) return;
    expect(mayFetch(this.state)).toBe(true);
    expect(fetch === 'take' ? this.state.isTaking : this.state.isReading).toBe(false);
    this.apply({ type: 'started', fetch });
    this.steps.push(fetch === 'take' ? () => this.take(demand) : () => this.read(demand));
  }

  take({ free }) {
    const taken = this.released.splice(0, free);
    const remains = this.released.length > 0;
    return () => {
      if (admitsTaken(this.state)) this.buffer.push(...taken);
      else this.release(taken);
      this.apply({ type: 'took', isHeldBack: remains, hasMore: remains });
    };
  }

  read({ newRoom }) {
    const entries = this.unread.splice(0, newRoom);
    return () => {
      if (admitsNew(this.state)) this.buffer.push(...entries);
      else this.release(entries);
      this.apply({ type: 'read', state: entries.length < newRoom ? 'caught-up' : 'behind' });
    };
  }

  release(entries) {
    if (entries.length === 0) return;
    this.apply({ type: 'releasing' });
    this.steps.push(() => {
      this.released = [...this.released, ...entries].sort((a, b) => a - b);
      return () => this.apply({ type: 'released' });
    });
  }

  step(index) {
    const [step] = this.steps.splice(index % Math.max(this.steps.length, 1), 1);
    const next = step?.();
    if (next) this.steps.push(next);
  }

  start() {
    this.started.push(...this.buffer.splice(0, 1));
  }
}

const ACTIONS = {
  add: (model) => model.unread.push(model.added++),
  step: (model, index) => model.step(index),
  answer: (model) => model.step(0),
  fetch: (model) => model.fetch(model.buffer.length > 0 ? { free: 0, room: 3, newRoom: 3 } : ROOM),
  starve: (model) => model.fetch(NO_DEMAND),
  start: (model) => model.start(),
  expire: (model) => model.release(model.buffer.splice(0)),
  due: (model) => model.apply({ type: 'take-due' }),
  overdue: (model) => model.apply({ type: 'take-overdue' }),
};

test('in any interleaving, every message starts once and in order, with no timer needed', () => {
  const action = fc.tuple(fc.constantFrom(...Object.keys(ACTIONS)), fc.nat(5));
  fc.assert(
    fc.property(fc.array(action, { maxLength: 200, size: 'max' }), (actions) => {
      const model = new Model();
      for (const [name, index] of actions) ACTIONS[name](model, index);
      for (let turn = 0; turn < 1000 && model.started.length < model.added; turn++) {
        for (const name of ['fetch', 'answer', 'start']) ACTIONS[name](model);
      }
      expect(model.started).toEqual([...Array(model.added).keys()]);
    }),
    { seed: 11, numRuns: 1500 },
  );
});

test('reads and takes alternate while both have work', () => {
  let state = { ...IDLE, take: 'due' };
  const fetches = Array.from({ length: 4 }, () => {
    const fetch = nextFetch(state, ROOM);
    const done =
      fetch === 'take'
        ? { type: 'took', isHeldBack: false, hasMore: true }
        : { type: 'read', state: 'behind' };
    state = advance(advance(state, { type: 'started', fetch }), done);
    return fetch;
  });
  expect(fetches).toEqual(['take', 'read', 'take', 'read']);
});

test('with no room, only an overdue take goes, to learn of a pause', () => {
  expect(nextFetch({ ...IDLE, take: 'due' }, NO_DEMAND)).toBeUndefined();
  expect(nextFetch({ ...IDLE, take: 'overdue' }, NO_DEMAND)).toBe('take');
});

test('a take that began before the breaker opened keeps nothing, and lets nothing be read', () => {
  const tripped = advance(advance(IDLE, { type: 'started', fetch: 'take' }), { type: 'tripped' });
  expect(admitsTaken(tripped)).toBe(false);
  const answered = advance(tripped, { type: 'took', isHeldBack: false, hasMore: false });
  expect(admitsNew(answered)).toBe(false);
  expect(admitsTaken(advance(answered, { type: 'started', fetch: 'take' }))).toBe(true);
});

test('a consumer that has caught up waits, and one that is paused reads nothing', () => {
  expect(nextFetch(advance(IDLE, { type: 'read', state: 'caught-up' }), ROOM)).toBe('wait');
  expect(
    nextFetch(advance(IDLE, { type: 'took', isHeldBack: true, hasMore: false }), ROOM),
  ).toBeUndefined();
});
