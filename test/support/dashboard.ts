import axe from 'axe-core';
import type { Browser, Locator, Page } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';
import { issueLink } from '../../src/access/links.js';
import { DESKTOP, launchChromium } from './browser.js';
import type { World } from './world.js';

export const PASSWORD = 'a long enough password';

let browser: Promise<Browser> | undefined;
afterAll(async () => (await browser)?.close());

/** One person's browser. The test fails on any console error, which is also how a CSP violation shows. */
export class Visit {
  /** Console errors that are meant. Chromium logs the answer "nobody is logged in" as one. */
  readonly expected = [/status of 401 .*\/api\/v1\/session$/];

  constructor(readonly page: Page) {
    const errors: string[] = [];
    page.on('pageerror', (error) => errors.push(String(error)));
    page.on('console', (message) => {
      if (message.type() === 'error') errors.push(`${message.text()} at ${message.location().url}`);
    });
    onTestFinished(async () => {
      await page.context().close();
      expect(errors.filter((error) => !this.expected.some((pattern) => pattern.test(error)))).toEqual([]);
    });
  }

  button(name: string | RegExp) {
    return this.page.getByRole('button', { name, exact: true });
  }

  click(name: string | RegExp) {
    return this.button(name).click();
  }

  region(name: string) {
    return this.page.getByRole('region', { name, exact: true });
  }

  async open(section: string) {
    await this.page.getByRole('navigation').getByRole('link', { name: section }).click();
    await this.page.getByRole('heading', { level: 1, name: section }).waitFor();
  }

  /** Fills fields by their labels, and presses the button that submits them. */
  async submit(fields: Record<string, string>, button: string) {
    for (const [label, value] of Object.entries(fields))
      await this.page.getByLabel(label, { exact: true }).fill(value);
    await this.click(button);
  }

  /** Waits for this text, moving the page's clock on so that its next poll comes sooner. */
  async sees(text: string | RegExp, within: Locator = this.page.locator('body')) {
    const read = async () => {
      await this.page.clock.fastForward(200);
      return (await within.allInnerTexts()).join(' ').replace(/\s+/g, ' ');
    };
    await expect.poll(read, { timeout: 15_000, interval: 50 }).toMatch(text);
  }

  /** The secret that a form has just revealed. */
  revealed() {
    return this.page.locator('.copyable code').first().innerText();
  }

  /** What axe finds, and whether the page scrolls sideways. */
  async faults(only?: string) {
    await this.page.locator('.skeleton').first().waitFor({ state: 'detached' });
    if (!(await this.page.evaluate('"axe" in window'))) await this.page.evaluate(axe.source);
    const options = JSON.stringify({ resultTypes: ['violations'], runOnly: only });
    const violations = await this.page.evaluate<axe.Result[]>(
      `axe.run(${options}).then((results) => results.violations)`,
    );
    const tooWide = await this.page.evaluate('document.documentElement.scrollWidth > innerWidth');
    return [
      ...violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
      ...(tooWide ? ['scrolls sideways'] : []),
    ];
  }
}

export async function visit(url: string) {
  browser ??= launchChromium();
  const page = await (await browser).newPage({ viewport: DESKTOP, reducedMotion: 'reduce' });
  page.setDefaultTimeout(15_000);
  const opened = new Visit(page);
  await page.clock.install();
  await page.goto(url);
  return opened;
}

/** Opens a set-up link or an invitation, and creates an account. */
export async function join(url: string, username: string) {
  const user = await visit(url);
  await user.submit({ Username: username, Password: PASSWORD }, 'Create account');
  await user.page.getByRole('heading', { name: 'Agents' }).waitFor();
  return user;
}

export async function setUp({ db, server }: World) {
  const link = await db.write((tx) =>
    issueLink(tx, server.publicUrl, { kind: 'setup', createdBy: 'system' }),
  );
  return join(link.url, 'admin');
}
