import { h, svg } from './dom.js';
import { count, duration } from './format.js';
import type { Sample } from './monitor.js';

type Series = 'rate' | 'lag';

const TITLES = { rate: 'Throughput', lag: 'Lag' } as const;
const SHORTEST_SPAN = 20_000;

export function latest(samples: Sample[], series: Series): string {
  const value = samples.at(-1)?.[series];
  return value === undefined ? '–' : count(value) + (series === 'rate' ? '/s' : '');
}

export function sparkline(samples: Sample[], series: Series): HTMLElement {
  return h(
    'div',
    'spark',
    plot(samples.slice(-30), series),
    h('span', '', latest(samples, series)),
  );
}

export function chart(samples: Sample[], series: Series): HTMLElement {
  const top = ceiling(samples, series);
  const ticks = [top, top / 2, 0].map((tick) => h('span', '', count(tick)));
  return h(
    'figure',
    'chart',
    h('figcaption', '', TITLES[series], h('b', '', latest(samples, series))),
    h('div', { class: 'y', 'aria-hidden': 'true' }, ...ticks),
    plot(samples, series),
    h('div', 'x', h('span', '', `${duration(spanOf(samples))} ago`), h('span', '', 'now')),
  );
}

function plot(samples: Sample[], series: Series): SVGElement {
  const [top, span, end] = [ceiling(samples, series), spanOf(samples), samples.at(-1)?.at ?? 0];
  const points = samples.flatMap(({ at, [series]: value }): number[][] =>
    value === undefined ? [] : [[100 - ((end - at) / span) * 100, 100 - (value / top) * 100]],
  );
  const line = `M${points.join('L')}`;
  return svg(
    'svg',
    {
      class: series,
      viewBox: '0 0 100 100',
      preserveAspectRatio: 'none',
      role: 'img',
      'aria-label': `${TITLES[series]} over the last ${duration(span)}`,
    },
    svg('path', { class: 'grid', d: 'M0,0H100M0,50H100' }),
    svg('path', { class: 'axis', d: 'M0,100H100' }),
    points[0] && svg('path', { class: 'area', d: `${line}V100H${points[0][0]}Z` }),
    points[0] && svg('path', { class: 'line', d: `${line}h0` }),
  );
}

function spanOf(samples: Sample[]): number {
  return Math.max((samples.at(-1)?.at ?? 0) - (samples[0]?.at ?? 0), SHORTEST_SPAN);
}

/** A round number at or above every value, whose half is round too. */
function ceiling(samples: Sample[], series: Series): number {
  const most = Math.max(2, ...samples.map((sample) => sample[series] ?? 0));
  const step = 2 * 10 ** Math.floor(Math.log10(most / 2));
  return Math.ceil(most / step) * step;
}
