import { afterAll, beforeAll, expect } from '@jest/globals';
import type { Provider } from '@nestjs/common';
import type { Browser, Locator, Page } from 'playwright-core';
import { launchChromium } from '../../tools/chromium.js';
import type { Scenario } from '../support/scenario.js';
import { serveDashboard, type ServeOptions } from './serve.js';

/** A name for loopback that the browser doesn't trust, and so treats as any site on plain HTTP. */
export const PLAIN_HOST = 'dashboard.test';

const FLAGS = [
  // No other name leads anywhere.
  `--host-resolver-rules=MAP ${PLAIN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`,
  '--no-proxy-server',
  // The address bar's two pages are a third of a window's cost. The rest are from Playwright's list, which this replaces.
  '--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,MediaRouter,PaintHolding',
];

interface TabOptions {
  width?: number;
  zone?: string;
}

/** Starts one browser. Call it before `scenarios()`, which looks for processes left running. */
export function sharedBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium(FLAGS);
  });
  afterAll(() => browser.close());

  const open = (t: Scenario, url: string, options: TabOptions = {}) =>
    openTab(browser, t, url, options);
  const visit = async (
    t: Scenario,
    handlers: Provider[],
    options: ServeOptions & TabOptions = {},
  ) => {
    const { app, url } = await serveDashboard(t, handlers, options);
    return { app, url, ...(await open(t, url, options)) };
  };
  return Object.assign(visit, { open });
}

/** The test fails on a script error, a breach of the CSP or a request to another address. */
async function openTab(
  browser: Browser,
  t: Scenario,
  url: string,
  { width = 1280, zone }: TabOptions,
) {
  const page = await browser.newPage({ viewport: { width, height: 800 }, timezoneId: zone });
  const faults: string[] = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (line) => /Content Security/.test(line.text()) && faults.push(line.text()));
  page.on('request', (request) => request.url().startsWith(url) || faults.push(request.url()));
  t.defer(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  const button = (name: string, within: Page | Locator = page) =>
    within.getByRole('button', { name, exact: true }).first();
  return {
    page,
    button,
    go: (place: Record<string, string> = {}) =>
      page.goto(`${url}#${new URLSearchParams(place).toString()}`),
    see: (text: string | RegExp) =>
      page.getByText(text).filter({ visible: true }).first().waitFor(),
    agree: (verb: string) => button(verb, page.getByRole('dialog')).click(),
  };
}
