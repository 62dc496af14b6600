import axe from 'axe-core';
import type { Browser, BrowserContext, Locator, Page, Request } from 'playwright-core';
import { afterAll, expect, onTestFinished } from 'vitest';
import { issueLink } from '../../src/access/one-time-links.js';
import { createUser } from '../../src/access/users.js';
import { redeem, sessionOf } from './accounts.js';
import { DESKTOP, launchChromium } from './browser.js';
import type { World } from './world.js';

export const PASSWORD = 'a long enough password';

let browser: Promise<Browser> | undefined;
afterAll(async () => (await browser)?.close());

/** One person's browser. The test fails on any console error, which is also how a CSP violation shows. */
class Visit {
  /** Console errors that are meant. Chromium logs the answer "nobody is logged in" as one. */
  readonly expected = [/status of 401 .*\/api\/v1\/session$/];

  readonly #unanswered = new Set<Request>();

  constructor(readonly page: Page) {
    page.on('request', (request) => this.#unanswered.add(request));
    page.on('requestfinished', (request) => this.#unanswered.delete(request));
    page.on('requestfailed', (request) => this.#unanswered.delete(request));
    page.on('domcontentloaded', () => this.#unanswered.clear());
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

  /** Waits for this text. While the page waits for nothing but its next poll, its clock is moved on. */
  async sees(text: string | RegExp, within: Locator = this.page.locator('body')) {
    let looks = 0;
    const read = async () => {
      if (looks++ > 0 && this.#unanswered.size === 0) await this.page.clock.fastForward(1000);
      return (await within.allInnerTexts()).join(' ').replace(/\s+/g, ' ');
    };
    await expect.poll(read, { timeout: 15_000, interval: 50 }).toMatch(text);
  }

  /** The secret that a form has just revealed. */
  revealed() {
    return this.page.locator('.copyable code').first().innerText();
  }

  /** What axe finds in a part of the page, and whether the page scrolls sideways. */
  async faults(within = 'html', only?: string) {
    await this.page.locator('.skeleton').first().waitFor({ state: 'detached' });
    if (!(await this.page.evaluate('"axe" in window'))) await this.page.evaluate(axe.source);
    const options = JSON.stringify({ resultTypes: ['violations'], runOnly: only });
    const violations = await this.page.evaluate<axe.Result[]>(
      `axe.run(${JSON.stringify(within)}, ${options}).then((results) => results.violations)`,
    );
    return [
      ...violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
      ...(await this.overflow()),
    ];
  }

  async overflow() {
    const tooWide = await this.page.evaluate('document.documentElement.scrollWidth > innerWidth');
    return tooWide ? ['scrolls sideways'] : [];
  }
}

export async function visit(url: string, cookies: Parameters<BrowserContext['addCookies']>[0] = []) {
  browser ??= launchChromium();
  const page = await (await browser).newPage({ viewport: DESKTOP, reducedMotion: 'reduce' });
  page.setDefaultTimeout(15_000);
  const opened = new Visit(page);
  await page.clock.install();
  await page.context().addCookies(cookies);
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

/** Opens a page as an admin who is already logged in, which saves hashing a password and a page load. */
export async function asAdmin(world: World, path = '') {
  const { publicUrl } = world.server;
  const link = await world.db.write(async (tx) => {
    const { id } = await createUser(tx, 'admin', null, true);
    return issueLink(tx, publicUrl, { kind: 'login', userId: id, createdBy: 'system' });
  });
  const { cookie } = sessionOf(await redeem(world, link.url));
  const [name = '', value = ''] = cookie.split('=');
  return visit(`${publicUrl}/p/default${path}`, [{ name, value, url: publicUrl }]);
}
