const EXAMPLES = 5;

/** What one seed's run counted, and every way in which it broke a guarantee. */
export class Report {
  private readonly figures = new Map<string, number>();
  private readonly faults = new Map<string, number>();
  private readonly violations = new Map<string, string[]>();
  private readonly startedAt: number = Date.now();

  constructor(
    readonly seed: number,
    private readonly isFull: boolean,
  ) {}

  get hasPassed(): boolean {
    return this.violations.size === 0;
  }

  count(figure: string, amount: number = 1): void {
    this.figures.set(figure, (this.figures.get(figure) ?? 0) + amount);
  }

  /** Counts something that a full run must meet, or its checks would pass by being idle. */
  require(figure: string, amount: number): void {
    this.count(figure, amount);
    if (this.isFull && amount === 0) this.violation('a situation never came about', figure);
  }

  fault(kind: string): void {
    this.faults.set(kind, (this.faults.get(kind) ?? 0) + 1);
  }

  violation(kind: string, example: string): void {
    const examples = this.violations.get(kind) ?? [];
    examples.push(example);
    this.violations.set(kind, examples);
  }

  toString(): string {
    const seconds = Math.round((Date.now() - this.startedAt) / 1000);
    const faults = [...this.faults].sort(([a], [b]) => a.localeCompare(b));
    const total = faults.reduce((sum, [, count]) => sum + count, 0);
    return [
      ...[...this.figures].map(([name, count]) => row(name, count)),
      row('faults', total),
      ...faults.map(([name, count]) => row(`  ${name}`, count)),
      ...[...this.violations].flatMap(([kind, examples]) => [
        row(`VIOLATION: ${kind}`, examples.length),
        ...examples.slice(0, EXAMPLES).map((example) => `    ${example}`),
      ]),
      `Seed ${this.seed} ${this.hasPassed ? 'passed' : 'FAILED'} in ${seconds} s.`,
    ].join('\n');
  }
}

function row(name: string, count: number): string {
  return `  ${name.padEnd(56)}${count.toLocaleString('en-US').padStart(11)}`;
}
