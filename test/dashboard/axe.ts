import { expect } from '@jest/globals';
import axe from 'axe-core';
import type { Page } from 'playwright-core';

/** Fails on anything that axe-core finds in the page as it is, light or dark. */
export async function expectAccessible(page: Page, view: string): Promise<void> {
  // The browser's debugger runs this, so the page's CSP stays in force.
  if (!(await page.evaluate('window.axe !== undefined'))) await page.evaluate(axe.source);
  // Only colours differ in the dark.
  const runs = { light: {}, dark: { runOnly: ['color-contrast', 'link-in-text-block'] } };
  for (const [colorScheme, only] of Object.entries(runs)) {
    await page.emulateMedia({ colorScheme: colorScheme as keyof typeof runs });
    const options = JSON.stringify({ ...only, preload: false, resultTypes: ['violations'] });
    const violations = await page.evaluate<axe.Result[]>(
      `axe.run(${options}).then(({ violations }) => violations)`,
    );
    const found = violations.map(
      ({ id, nodes: [node] }) =>
        `${view}, ${colorScheme}: ${id} ${node?.html} ${node?.failureSummary}`,
    );
    expect(found).toEqual([]);
  }
}
