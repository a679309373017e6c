import type { Settings } from '../contenders/contender.js';
import { type Metric, UNITS } from '../trial/trial.js';

export const rounded = (value: number): string =>
  value.toLocaleString('en-US', { maximumSignificantDigits: 3 });

export const quantity = (value: number, metric: Metric): string => rounded(value) + UNITS[metric];

export const describeSettings = (settings: Settings): string =>
  Object.entries(settings)
    .map(([name, value]) => `${name} ${value}`)
    .join(', ');

/** Aligned columns, which also read as a Markdown table when `markdown` is set. */
export function table(header: string[], body: string[][], markdown: boolean): string {
  const widths = header.map((title, column) =>
    Math.max(3, title.length, ...body.map((cells) => cells[column]!.length)),
  );
  const line = (cells: string[]): string => {
    const padded = cells.map((cell, column) => cell.padEnd(widths[column]!));
    return markdown ? `| ${padded.join(' | ')} |` : padded.join('  ').trimEnd();
  };
  return [header, widths.map((width) => '-'.repeat(width)), ...body].map(line).join('\n');
}
