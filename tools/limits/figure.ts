export interface Figure {
  name: string;
  value: number;
  limit: number;
  unit: 'MiB' | 'ms' | '%' | 'times';
}

export const MIB = 2 ** 20;

export function isMiss({ value, limit }: Figure): boolean {
  return value > limit;
}

export function describe(figure: Figure): string {
  const { name, value, limit, unit } = figure;
  const shown = value < 10 ? value.toFixed(1) : Math.ceil(value);
  return `${name} ${shown} ${unit}${isMiss(figure) ? ` (MISS: over ${limit})` : ''}`;
}
