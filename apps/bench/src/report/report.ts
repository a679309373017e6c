import { ENTRIES, type EntryId } from '../entries.js';
import { entriesOf, type Row, ROWS, type Target } from '../rows.js';
import type { Metric } from '../trial/trial.js';
import { describeSettings, quantity, rounded, table } from './format.js';
import { type Results, summaryOf } from './results.js';
import { spread } from './statistics.js';
import { judge } from './verdict.js';

const CLUSTER_MASTERS = 6;
const FIGURE_COLUMNS = ['Work', 'This package', 'Against', 'Its figure', 'Ratio'];
const METRIC_NAMES: Partial<Record<Metric, string>> = {
  p50: 'p50',
  p99: 'p99',
  peakMemory: 'peak',
  heap: 'heap',
  longestScript: 'longest script',
  slowestStart: 'slowest start',
  redisLoad: 'Redis CPU',
};
const LIFE_CYCLES: [add: EntryId, drain: EntryId][] = [
  ['add', 'drain'],
  ['addBullmq', 'drainBullmq'],
  ['addXadd', 'drainLoop'],
];

/** The Markdown is for the docs, which give figures and no targets. */
export function report(results: Results, rows: Row[], markdown: boolean): string {
  const section = (caption: string, header: string[], body: string[][]): string[] =>
    body.length > 0 ? [caption, table(header, body, markdown)] : [];
  return [
    ...section(
      `${results.machine}. Rounds: ${results.rounds}. Each figure is the median, ± half the range.`,
      markdown ? FIGURE_COLUMNS : [...FIGURE_COLUMNS, 'Target', 'Result'],
      rows.flatMap((row) => (markdown ? figureLines : targetLines)(results, row)),
    ),
    ...section(
      "Redis's CPU time for each message, and its memory for each one that waits:",
      ['Work', 'Contender', 'Redis CPU', 'Redis memory', 'Settings'],
      costLines(results),
    ),
    ...section(
      'An estimate, not a measurement: messages added and handled by one group when a Redis core is the only limit. A Cluster needs streams spread evenly over its masters.',
      ['Contender', 'Redis CPU, add and drain', 'One server', `${CLUSTER_MASTERS} masters`],
      estimateLines(results),
    ),
    ...section(
      'What the proxy really gave:',
      ['Contender', 'Round trip of a PING', 'Delay each way, under load'],
      proxyLines(results),
    ),
  ].join('\n\n');
}

function figure(results: Results, id: EntryId, metric: Metric): string {
  const summary = summaryOf(results, id, metric);
  if (!summary) return '';
  const repeated = results.entries[id]!.samples.length > 1;
  const range = repeated && `±${Math.round(spread(summary) * 100)}%`;
  return [METRIC_NAMES[metric], quantity(summary.median, metric), range].filter(Boolean).join(' ');
}

function figureLines(results: Results, row: Row): string[][] {
  return targetLines(results, row)
    .filter((_, index) => !row.targets[index]!.limit?.goal)
    .map((line) => line.slice(0, FIGURE_COLUMNS.length));
}

function targetLines(results: Results, row: Row): string[][] {
  return row.targets.map((target: Target, index: number) => {
    const { metric, against, limit } = target;
    const { value, outcome } = judge(results, row, target);
    const times = against ? ' ×' : '';
    return [
      index === 0 ? row.title : '',
      figure(results, row.ours, metric),
      against?.name ?? '',
      against ? figure(results, against.entry, metric) : '',
      against && value !== undefined ? rounded(value) + times : '',
      limit ? describeLimit(limit, times) : '',
      outcome === 'missed' ? 'MISSED' : outcome,
    ];
  });
}

function describeLimit(
  { bound, value, goal }: NonNullable<Target['limit']>,
  times: string,
): string {
  if (bound === 'within') return `within ${rounded(value * 100)}%`;
  return `${goal ? 'goal:' : bound} ${value}${times}`;
}

/** An entry that several rows share is listed under the first, whose work it does. */
function costLines(results: Results): string[][] {
  const lines = new Map<EntryId, string[]>();
  for (const row of ROWS) {
    for (const id of entriesOf(row)) {
      const cpu = figure(results, id, 'redisCpu');
      if (!cpu || lines.has(id) || ENTRIES[id].trial.contender === 'noRedis') continue;
      const memory = figure(results, id, 'redisBytes');
      const settings = describeSettings(results.entries[id]!.settings);
      lines.set(id, [row.title, ENTRIES[id].label, cpu, memory, settings]);
    }
  }
  return [...lines.values()];
}

function estimateLines(results: Results): string[][] {
  return LIFE_CYCLES.flatMap(([add, drain]): string[][] => {
    const adding = summaryOf(results, add, 'redisCpu');
    const draining = summaryOf(results, drain, 'redisCpu');
    if (!adding || !draining) return [];
    const cpu = adding.median + draining.median;
    const capacity = (cores: number): string => quantity((cores * 1e6) / cpu, 'rate');
    return [
      [ENTRIES[drain].label, quantity(cpu, 'redisCpu'), capacity(1), capacity(CLUSTER_MASTERS)],
    ];
  });
}

function proxyLines(results: Results): string[][] {
  return (Object.keys(results.entries) as EntryId[])
    .filter((id) => summaryOf(results, id, 'roundTrip') !== undefined)
    .map((id) => [
      ENTRIES[id].label,
      figure(results, id, 'roundTrip'),
      figure(results, id, 'proxyDelay'),
    ]);
}
