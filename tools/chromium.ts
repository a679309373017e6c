import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { type Browser, chromium } from 'playwright-core';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];
const MAC_PATHS = ['Chromium', 'Google Chrome'].map(
  (app) => `/Applications/${app}.app/Contents/MacOS/${app}`,
);
const MISSING = 'Found no Chromium. Install it, or set CHROMIUM_BIN to its path.';

/**
 * Whether to run browser tests: `(canRunBrowserTests() ? describe : describe.skip)(…)`.
 * Without Chromium it says that they are skipped. In CI they run anyway, and fail at the launch.
 */
export function canRunBrowserTests(): boolean {
  if (findChromium() || process.env.CI) return true;
  process.stderr.write(`Skipping the browser tests. ${MISSING}\n`);
  return false;
}

export async function launchChromium(args: readonly string[] = []): Promise<Browser> {
  const executablePath = findChromium();
  if (!executablePath) throw new Error(MISSING);
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic', ...args] });
}

function findChromium(): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  const onPath = NAMES.flatMap((name) => folders.map((folder) => join(folder, name)));
  return process.env.CHROMIUM_BIN?.trim() || [...onPath, ...MAC_PATHS].find(existsSync);
}
