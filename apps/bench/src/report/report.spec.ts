import { expect, it } from '@jest/globals';
import { rowsNamed } from '../rows.js';
import { chart } from './chart.js';
import { report } from './report.js';
import { judge } from './verdict.js';

const entry = (...samples) => ({ settings: {}, samples });
const results = {
  machine: 'A <small> & quiet box',
  rounds: 3,
  rows: [],
  entries: {
    drain: entry({ rate: 100, redisCpu: 3, peakMemory: 100 }, { rate: 50 }, { rate: 104 }),
    drainBullmq: entry({ rate: 5 }),
    drainLoop: entry({ rate: 130 }),
    add: entry({ rate: 1, redisCpu: 2 }),
    tenth: entry({ rate: 100, peakMemory: 100 }),
    million: entry({ rate: 90, peakMemory: 121 }),
    latency: entry({ p50: 150, p99: 900 }),
    latencyBullmq: entry({ p50: 300, p99: 900 }),
    latencyLoop: entry({ p50: 100 }),
    idle: entry({ commands: 2.1 }),
    limited: entry({ slowestStart: 100, redisLoad: 5 }),
  },
};

it.each([
  ['drain', ['met', 'not measured', 'missed', 'missed', 'not measured', 'missed']],
  ['backlog', ['met', 'missed']],
  ['latency', ['met', 'missed', 'met', 'missed']],
  ['idle', ['missed']],
  ['limited', ['met', 'missed']],
  ['add', ['not measured', 'not measured']],
])('judges the medians of %s', (name, outcomes) => {
  const [row] = rowsNamed(name);
  expect(row.targets.map((target) => judge(results, row, target).outcome)).toEqual(outcomes);
});

it.each([
  [69, 'MISSED'],
  [71, 'met'],
  [140, 'met'],
  [145, 'MISSED'],
])('holds a rate of %d within 30%% of 100, whichever is faster', (rate, outcome) => {
  const entries = { fair: entry({ rate: 100 }), fairManyKeys: entry({ rate }) };
  expect(report({ ...results, entries }, rowsNamed('fair-keys'), false)).toMatch(
    new RegExp(`within 30% +${outcome}`),
  );
});

it('takes row names as typed, and names an unknown one', () => {
  expect(rowsNamed('ADD, drain').map((row) => row.name)).toEqual(['drain', 'add']);
  expect(() => rowsNamed('drian')).toThrow('no row "drian"');
});

it('prints a miss as a miss, and the capacity as an estimate', () => {
  expect(report(results, rowsNamed('drain'), false)).toMatch(/0\.769 × +at least 1\.45 × +MISSED/);
  expect(report(results, rowsNamed('drain'), true)).toMatch(
    /An estimate.*\| 5 µs +\| 200,000\/s +\| 1,200,000\/s/s,
  );
});

it('keeps targets out of the Markdown', () => {
  expect(report(results, rowsNamed('drain'), true)).not.toMatch(/at least|goal|missed/i);
});

it('draws bars to scale, fastest first, and keeps text as text', () => {
  const svg = chart(results, rowsNamed('drain,add,backlog'));
  const bars = [...svg.matchAll(/class="(ours|peer)".*? width="(\d+)"/g)];
  expect(bars.map(([, kind, width]) => `${kind} ${width}`)).toEqual([
    'peer 520',
    'ours 400',
    'peer 20',
  ]);
  expect(svg).toContain('A &lt;small> &amp; quiet box');
});
