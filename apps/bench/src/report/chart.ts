import { isOurs } from '../contenders/index.js';
import { ENTRIES, OURS } from '../entries.js';
import type { Row } from '../rows.js';
import { rounded } from './format.js';
import { type Results, summaryOf } from './results.js';
import type { Summary } from './statistics.js';

const WIDTH = 840;
const MARGIN = 28;
const BAR_LEFT = 216;
const BAR_SPAN = 520;
const LINE = 24;

// It brings its own background, so it reads on a page whose theme is not the system's.
const STYLE = `text{font:13px system-ui,-apple-system,"Segoe UI",sans-serif;fill:#59636e}
.card{fill:#fff;stroke:#d1d9e0}.strong,.title{fill:#1f2328;font-weight:600}.title{font-size:19px}
.note{font-size:11px}.ours{fill:#e0234e}.peer{fill:#b6c0cb}.range{stroke:#1f2328;opacity:.55}
@media(prefers-color-scheme:dark){text{fill:#9fa8b3}.card{fill:#0d1117;stroke:#3d444d}
.strong,.title{fill:#f0f6fc}.ours{fill:#f2456c}.peer{fill:#4d5764}.range{stroke:#f0f6fc}}`;

interface Bar extends Summary {
  label: string;
}

/** One group of bars for each row that sets our rate beside a peer's. */
export function chart(results: Results, rows: Row[]): string {
  const shapes = [
    text(MARGIN, 42, 'title', 'Messages a second'),
    text(
      MARGIN,
      64,
      '',
      'Longer is faster. Each group has its own scale. The thin line is the range of the rounds.',
    ),
  ];
  const compared = rows.filter((row) => barsOf(results, row).length > 1);
  if (compared.length === 0)
    throw new Error("There is nothing to chart: no row has a peer's rate.");
  let y = 100;
  for (const row of compared) {
    const bars = barsOf(results, row);
    const scale = BAR_SPAN / Math.max(...bars.map(({ max }) => max));
    shapes.push(text(MARGIN, y, 'strong', row.title));
    for (const bar of bars) shapes.push(draw(bar, (y += LINE), scale));
    y += LINE + 14;
  }
  shapes.push(text(MARGIN, y, 'note', results.machine));
  const height = y + 22;
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" role="img">
<title>Messages a second: ${OURS} beside its peers</title>
<style>${STYLE}</style>
<rect class="card" x="0.5" y="0.5" width="${WIDTH - 1}" height="${height - 1}" rx="10"/>
${shapes.join('\n')}
</svg>
`;
}

function barsOf(results: Results, row: Row): Bar[] {
  const labels = new Map([[row.ours, OURS]]);
  for (const { against } of row.targets) {
    if (against && !isOurs(ENTRIES[against.entry].trial.contender))
      labels.set(against.entry, against.name);
  }
  return [...labels]
    .flatMap(([id, label]) => {
      const summary = summaryOf(results, id, 'rate');
      return summary ? [{ label, ...summary }] : [];
    })
    .sort((a, b) => b.median - a.median);
}

function draw({ label, median, min, max }: Bar, y: number, scale: number): string {
  const ours = label === OURS;
  const x = (value: number): number => Math.round(BAR_LEFT + value * scale);
  return [
    text(MARGIN + 12, y, '', label),
    `<rect class="${ours ? 'ours' : 'peer'}" x="${BAR_LEFT}" y="${y - 13}" width="${x(median) - BAR_LEFT}" height="17" rx="3"/>`,
    `<path class="range" d="M${x(min)} ${y - 4.5}H${x(max)}"/>`,
    text(x(max) + 8, y, ours ? 'strong' : '', rounded(median)),
  ].join('');
}

function text(x: number, y: number, style: string, content: string): string {
  const escaped = content.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
  return `<text x="${x}" y="${y}"${style && ` class="${style}"`}>${escaped}</text>`;
}
