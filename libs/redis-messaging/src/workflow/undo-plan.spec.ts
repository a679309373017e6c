import fc from 'fast-check';
import { expect, test } from '@jest/globals';
import { Journal } from '../wire/journal.js';
import { planUndo } from './undo-plan.js';

const DECISION = {
  undoing: 'failed',
  attempts: 1,
  error: { name: 'Error', message: '' },
};

const textOf = (lines) => lines.map((line) => `${JSON.stringify(line)}\n`).join('');

/** A life of a message: how far its steps get, how the last one ends, and how many undos succeed. */
const life = fc.record({
  steps: fc.nat(6),
  last: fc.constantFrom('threw', 'cut short'),
  undos: fc.nat(6),
  repeatsWrites: fc.boolean(),
});

/** Plays lives against a provider that acts once for each key, and knows what is in effect. */
class Model {
  lines = [];
  inEffect = new Map();
  undoneKeys = new Set();
  repeatsWrites = false;

  constructor(readonly hasUndo) {}

  get journal() {
    return new Journal(textOf(this.lines));
  }

  write(line) {
    this.lines.push(...(this.repeatsWrites ? [line, line] : [line]));
  }

  forward({ steps, last }) {
    for (const [index, hasUndo] of this.hasUndo.entries()) {
      const name = `step ${index}`;
      if (this.journal.steps.get(name)?.endedAt) {
        expect(this.inEffect.has(name)).toBe(true);
        continue;
      }
      const generation = this.journal.generationOf(name);
      expect(this.undoneKeys).not.toContain(`${name} ${generation}`);
      expect(this.inEffect.get(name) ?? generation).toBe(generation);
      this.write({ begin: name, generation: hasUndo ? generation : undefined });
      if (index === steps && last === 'threw' && !hasUndo) {
        this.inEffect.delete(name);
        return this.write({ threw: name });
      }
      this.inEffect.set(name, generation);
      if (index === steps) return;
      this.write(generation === 0 ? [name, index] : { done: name, generation, value: index });
    }
  }

  undo(limit) {
    for (const [done, { name, generation }] of planUndo(this.journal).steps.entries()) {
      const later = [...this.inEffect.keys()].filter((other) => other > name);
      expect(later).toEqual([]);
      this.write({ undo: name });
      // The undo lands, though the last one's answer never comes.
      this.inEffect.delete(name);
      this.undoneKeys.add(`${name} ${generation}`);
      if (done === limit) return;
      this.write({ undone: name });
    }
  }
}

test('no step is undone under a later one, skipped while undone, or run with a key that was undone', () => {
  fc.assert(
    fc.property(
      fc.array(fc.boolean(), { minLength: 1, maxLength: 5 }),
      fc.array(life, { maxLength: 5 }),
      (hasUndo, lives) => {
        const model = new Model(hasUndo);
        for (const each of lives) {
          model.repeatsWrites = each.repeatsWrites;
          model.forward(each);
          model.write(DECISION);
          model.undo(each.undos);
          model.lines.push({ redriven: true });
          if (model.journal.isFinishingUndo) model.undo(Infinity);
          expect(model.journal.decision).toBeUndefined();
        }
      },
    ),
    { seed: 13, numRuns: 500 },
  );
});

test('a result that arrives late from before an undo is not taken for the new step', () => {
  const begun = { begin: 'charge', generation: 0 };
  const lines = [
    begun,
    DECISION,
    { undo: 'charge' },
    { undone: 'charge' },
    { redriven: true },
    ['charge', 'late'],
  ];
  expect(new Journal(textOf(lines)).results()).toEqual({});
});
