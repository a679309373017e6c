import type { VNode } from 'preact';
import { count, duration } from '../../../wire/format.js';
import type { Sample } from '../history.js';

type Series = 'rate' | 'lag';

interface ChartProps {
  readonly samples: readonly Sample[];
  readonly series: Series;
}

const TITLES = { rate: 'Throughput', lag: 'Lag' } as const;
const SHORTEST_SPAN_MS = 20_000;

export function Sparkline({ samples, series }: ChartProps): VNode {
  return (
    <div class="spark">
      <Plot samples={samples.slice(-30)} series={series} />
      <span>{latest(samples, series)}</span>
    </div>
  );
}

export function Chart({ samples, series }: ChartProps): VNode {
  const top = ceiling(samples, series);
  return (
    <figure class="chart">
      <figcaption>
        {TITLES[series]}
        <b>{latest(samples, series)}</b>
      </figcaption>
      <div class="y" aria-hidden="true">
        <span>{count(top)}</span>
        <span>{count(top / 2)}</span>
        <span>0</span>
      </div>
      <Plot samples={samples} series={series} />
      <div class="x">
        <span>{duration(spanOf(samples))} ago</span>
        <span>now</span>
      </div>
    </figure>
  );
}

function Plot({ samples, series }: ChartProps): VNode {
  const [top, span, end] = [ceiling(samples, series), spanOf(samples), samples.at(-1)?.at ?? 0];
  const points = samples.flatMap(({ at, [series]: value }) =>
    value === undefined ? [] : [[100 - ((end - at) / span) * 100, 100 - (value / top) * 100]],
  );
  const line = `M${points.join('L')}`;
  return (
    <svg
      class={series}
      viewBox="0 0 100 100"
      preserveAspectRatio="none"
      role="img"
      aria-label={`${TITLES[series]} over the last ${duration(span)}`}
    >
      <path class="grid" d="M0,0H100M0,50H100" />
      <path class="axis" d="M0,100H100" />
      {points[0] && <path class="area" d={`${line}V100H${points[0][0]}Z`} />}
      {points[0] && <path class="line" d={`${line}h0`} />}
    </svg>
  );
}

export function latest(samples: readonly Sample[], series: Series): string {
  const value = samples.at(-1)?.[series];
  return value === undefined ? '–' : count(value) + (series === 'rate' ? '/s' : '');
}

function spanOf(samples: readonly Sample[]): number {
  return Math.max((samples.at(-1)?.at ?? 0) - (samples[0]?.at ?? 0), SHORTEST_SPAN_MS);
}

/** A round number at or above every value, whose half is round too. */
function ceiling(samples: readonly Sample[], series: Series): number {
  const most = Math.max(2, ...samples.map((sample) => sample[series] ?? 0));
  const step = 2 * 10 ** Math.floor(Math.log10(most / 2));
  return Math.ceil(most / step) * step;
}
