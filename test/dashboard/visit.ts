import { afterAll, beforeAll, expect } from '@jest/globals';
import type { Provider } from '@nestjs/common';
import type { Browser, Locator, Page } from 'playwright-core';
import { launchChromium } from '../../tools/chromium.js';
import type { Scenario } from '../support/scenario.js';
import { serveDashboard, type ServeOptions } from './serve.js';

type VisitOptions = ServeOptions & { width?: number };

/** Starts one browser. Call it before `scenarios()`, which looks for processes left running. */
export function sharedBrowser() {
  let browser: Browser;
  beforeAll(async () => void (browser = await launchChromium()));
  afterAll(() => browser.close());
  return (t: Scenario, handlers: Provider[], options: VisitOptions = {}) =>
    visit(browser, t, handlers, options);
}

/** The test fails on a script error, a breach of the CSP or a request to another origin. */
async function visit(
  browser: Browser,
  t: Scenario,
  handlers: Provider[],
  { width = 1280, ...options }: VisitOptions,
) {
  const { app, url } = await serveDashboard(t, handlers, options);
  const page = await browser.newPage({ viewport: { width, height: 800 } });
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
    app,
    page,
    button,
    go: (place: Record<string, string> = {}) =>
      page.goto(`${url}#${new URLSearchParams(place).toString()}`),
    see: (text: string | RegExp) => page.getByText(text).first().waitFor(),
    agree: (verb: string) => button(verb, page.getByRole('dialog')).click(),
  };
}
