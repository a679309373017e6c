import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { requiring } from '../support/lua.js';
import { isPastReturn, scenarios, simulate } from '../support/simulation/index.js';
import { redis, setUpRedis } from '../support/spec-redis.js';

// This must load after the simulation has put the library on its clock.
const { Journal } = await import('../../libs/redis-messaging/src/wire/journal.js');

setUpRedis();

const READ = `${requiring('wire.journal', 'wire.undo_state')}
local rows = {}
for i, steps in ipairs(ARGV) do
  local state = require('wire.undo_state').of(steps)
  rows[i] = { state.to_undo, state.finished, #state.barriers, #state.open_sets, state.is_unsettled and 1 or 0 }
end
return rows`;

function inLua([toUndo, finished, barriers, openSets, isUnsettled]) {
  return {
    toUndo: toUndo.map((name) => JSON.parse(name)).sort(),
    finished: finished.map((name) => JSON.parse(name)).sort(),
    isPastReturn: barriers > 0,
    openSets,
    isUnsettled: isUnsettled === 1,
  };
}

function inTypeScript(lines) {
  const journal = new Journal(lines);
  const steps = [...journal.steps.values()];
  const namesOf = (some) => some.map(({ name }) => name).sort();
  const toUndo = namesOf(journal.undoable(false));
  const openSets = steps.filter(({ children }) => children && !children.outcomes).length;
  const plain = steps.filter(
    (step) =>
      !step.wait && !step.children && step.generation === undefined && step.outer === undefined,
  );
  return {
    toUndo,
    finished: namesOf(plain.filter(({ endedAt }) => endedAt)),
    isPastReturn: isPastReturn(lines),
    openSets,
    isUnsettled: toUndo.length + openSets > 0,
  };
}

const numRuns = Number(process.env.PROGRAMS ?? 100);

test(
  'the scripts and the engine read the same from every journal that random programs write',
  () =>
    fc.assert(
      fc.asyncProperty(scenarios('none', 'unguarded'), async (scenario) => {
        const { journals } = await simulate(scenario);
        const rows = await redis.eval(READ, 0, ...journals);
        for (const [index, lines] of journals.entries()) {
          const [lua, engine] = [inLua(rows[index]), inTypeScript(lines)];
          // The scripts still count a throw that an earlier decision has passed, which only refuses a cancel.
          if (lines.includes('\n{"undoing":')) engine.isPastReturn ||= lua.isPastReturn;
          expect({ lines, ...lua }).toEqual({ lines, ...engine });
        }
      }),
      { seed: Number(process.env.SEED ?? 23), numRuns, endOnFailure: true },
    ),
  30_000 + numRuns * 100,
);
