import { readFile, writeFile } from 'node:fs/promises';
import { constants } from 'node:os';
import { parseArgs } from 'node:util';
import { measure } from './measure.js';
import { chart } from './report/chart.js';
import { report } from './report/report.js';
import type { Results } from './report/results.js';
import { ROWS, rowsNamed } from './rows.js';

const USAGE = `npm run bench -- [options]

  --only <rows>   Some of: ${ROWS.map((row) => row.name).join(',')}
  --ours          Leave out the peers, and so their ratios
  --rounds <n>    Default: 3
  --json <file>   Write the results
  --from <file>   Read such results, and measure nothing
  --chart <file>  Draw the results as SVG
  --markdown      Print the figures as Markdown, without the targets
  --profile       Also write CPU profiles of this package to build/profiles`;

async function main(): Promise<void> {
  const { values: flags } = parseArgs({
    options: {
      only: { type: 'string' },
      ours: { type: 'boolean', default: false },
      rounds: { type: 'string', default: '3' },
      json: { type: 'string' },
      from: { type: 'string' },
      chart: { type: 'string' },
      markdown: { type: 'boolean', default: false },
      profile: { type: 'boolean', default: false },
      help: { type: 'boolean', short: 'h' },
    },
  });
  if (flags.help) return console.log(USAGE);
  const rounds = Number(flags.rounds);
  if (!Number.isInteger(rounds) || rounds < 1) {
    throw new Error(`--rounds takes a whole number from 1, not "${flags.rounds}".`);
  }
  const rows = flags.only === undefined ? ROWS : rowsNamed(flags.only);

  const results = flags.from
    ? (JSON.parse(await readFile(flags.from, 'utf8')) as Results)
    : await measure({ rows, rounds, oursOnly: flags.ours, profile: flags.profile });
  if (!Array.isArray(results.rows)) throw new Error(`${flags.from} was not written by --json.`);
  const shown = rows.filter((row) => results.rows.includes(row.name));

  console.log(report(results, shown, flags.markdown));
  if (flags.json) await writeFile(flags.json, `${JSON.stringify(results, null, 2)}\n`);
  if (flags.chart) await writeFile(flags.chart, chart(results, shown));
}

// Exiting runs the hooks that end the server and the contender.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

await main().catch((error: Error) => {
  console.error(error.message);
  process.exit(1);
});
