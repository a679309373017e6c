// Runs every load and cost, or those whose names hold the text in the first argument.
import { CALLER_COSTS } from './costs/callers.js';
import { HANDLER_COSTS } from './costs/handlers.js';
import { STREAM_COSTS } from './costs/streams.js';
import { describe, type Figure, isMiss, MIB } from './figure.js';
import { LOADS } from './loads.js';
import { HEAP_MIB, Rig } from './rig.js';
import { ScriptTimer } from './script-timer.js';
import { measureSizes } from './sizing.js';

const COSTS = { ...CALLER_COSTS, ...HANDLER_COSTS, ...STREAM_COSTS };
/** 350 MB. */
const MAX_RSS_MIB = 333;
const TRIES = 3;

function measure(name: string): Promise<Figure[]> {
  return Rig.use(async (rig) => {
    const scripts = new ScriptTimer(rig.redis);
    await LOADS[name]!(rig).finally(() => scripts.stop());
    const { peakHeap, peakRss, longestWait } = rig.progress;
    const figures: Figure[] = [
      { name: 'peak heap', value: peakHeap / MIB, limit: HEAP_MIB, unit: 'MiB' },
      // A reply arrives in Buffers, which the cap on the heap doesn't count.
      { name: 'peak RSS', value: peakRss / MIB, limit: MAX_RSS_MIB, unit: 'MiB' },
      { name: 'longest script', value: scripts.longest, limit: Infinity, unit: 'ms' },
      { name: 'most CPU in a script', value: scripts.costliest, limit: 50, unit: 'ms' },
    ];
    if (longestWait > 0) {
      figures.push({
        name: 'longest wait of a new one',
        value: longestWait,
        limit: 1000,
        unit: 'ms',
      });
    }
    return figures;
  });
}

/** A busy machine can stretch any one time, so only a time that misses on every try counts. */
async function holds(name: string): Promise<boolean> {
  for (let tries = 1; tries <= TRIES; tries++) {
    const figures = await (COSTS[name]?.() ?? measure(name));
    console.log(`${name}${tries > 1 ? `, try ${tries}` : ''}: ${figures.map(describe).join(', ')}`);
    const misses = figures.filter(isMiss);
    if (misses.length === 0) return true;
    if (misses.some(({ unit }) => unit !== 'ms')) return false;
  }
  return false;
}

const wanted = process.argv[2]?.trim().toLowerCase() ?? '';
const known = [...Object.keys(LOADS), ...Object.keys(COSTS), 'sizing'];
const chosen = known.filter((name) => name.toLowerCase().includes(wanted));
if (chosen.length === 0) {
  console.error(`Nothing is named like "${wanted}". Choose from:\n  ${known.join('\n  ')}`);
  process.exitCode = 2;
}

for (const name of chosen) {
  try {
    if (name === 'sizing') {
      for (const [what, bytes] of Object.entries(await measureSizes())) {
        console.log(`${what}: ${bytes} B in Redis`);
      }
    } else if (!(await holds(name))) {
      process.exitCode = 1;
    }
  } catch (error) {
    console.log(`${name}: MISS: ${(error as Error).message}`);
    process.exitCode = 1;
  }
}
