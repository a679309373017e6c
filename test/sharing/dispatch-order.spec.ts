import fc from 'fast-check';
import { expect } from '@jest/globals';
import { Engine } from '../../libs/redis-messaging/src/engine.js';
import {
  READ_INTO_QUEUES,
  TAKE_QUEUED,
} from '../../libs/redis-messaging/src/redis/scripts.generated.js';
import { Delivery } from '../../libs/redis-messaging/src/store/delivery.js';
import { GroupStore } from '../../libs/redis-messaging/src/store/group-store.js';
import { scenarios } from '../support/suite.js';

const scenario = scenarios();
const PRIORITIES = ['high', 'normal', 'low'];
const RULES = JSON.stringify({ hasPriorities: true, by: '_key' });

/** The order of starts, one message at a time: for each priority, a ring of keys with a queue each. */
class Model {
  rings = PRIORITIES.map(() => new Map());
  passed = [0, 0, 0];

  add(id, key, priority) {
    const ring = this.rings[PRIORITIES.indexOf(priority)];
    ring.set(key, [...(ring.get(key) ?? []), id]);
  }

  next() {
    const waiting = [0, 1, 2].filter((rank) => this.rings[rank].size > 0);
    if (waiting.length === 0) return [];
    const chosen = waiting.find((rank) => this.passed[rank] >= 19) ?? waiting[0];
    this.passed = this.passed.map((count, rank) =>
      rank === chosen ? 0 : count + Number(waiting.indexOf(rank) > 0),
    );
    const ring = this.rings[chosen];
    const [[key, [id, ...rest]]] = ring;
    ring.delete(key);
    if (rest.length > 0) ring.set(key, rest);
    return [id];
  }
}

const burst = fc.record({
  count: fc.integer({ min: 1, max: 30 }),
  key: fc.constantFrom('a', 'ab', 'a1', '1:a', 'ž', 'z'),
  priority: fc.constantFrom(...PRIORITIES),
});
const round = fc.record({
  bursts: fc.array(burst, { maxLength: 4 }),
  takes: fc.array(fc.integer({ min: 1, max: 25 }), { maxLength: 4 }),
});

scenario(
  'L2: however a consumer splits its takes, messages start in the order of the model',
  async (t) => {
    const app = await t.boot();
    const { runtime } = app.nest.get(Engine);
    let runs = 0;

    const property = fc.asyncProperty(fc.array(round, { maxLength: 5 }), async (rounds) => {
      const name = `${t.stream}-${runs++}`;
      const store = new GroupStore(
        runtime,
        runtime.sourceOf({ kind: 'stream', name }).keys,
        'model',
      );
      await runtime.redis.try(() => store.create('0-0', 'the model', []));
      const model = new Model();
      for (const { bursts, takes } of rounds) {
        for (const { count, key, priority } of bursts) {
          const ids = await Promise.all(
            Array.from({ length: count }, () => app.streams.add(name, 0, { key, priority })),
          );
          for (const id of ids) model.add(id, key, priority);
        }
        await store.run(READ_INTO_QUEUES, [500, '', RULES]);
        for (const room of takes) {
          const [taken] = await store.run(TAKE_QUEUED, [room, room, 0, '', '', 0, RULES, 0, 0, '']);
          expect(Delivery.allTaken(taken).map(({ id }) => id)).toEqual(
            Array.from({ length: room }, () => model.next()).flat(),
          );
        }
      }
    });
    await fc.assert(property, { seed: 14, numRuns: 60 });
  },
);
