import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import type { Browser, Page } from 'playwright-core';
import { DESKTOP, launchChromium } from '../test/helpers/browser.js';
import { ADMIN_TOKEN, bearer, call, P } from '../test/helpers/http.js';
import { median, report } from './measure.js';

const CLI = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const ZONES = 5;
const ROUNDS = 5;
const DASHBOARDS = 20;
const POLL_MS = 3000;
/** Long enough for every shared answer to lapse. */
const IDLE_MS = 15_000;

interface Fleet {
  size: number;
  url: string;
  cookie: string;
}

async function succeed(...request: Parameters<typeof call>): ReturnType<typeof call> {
  const reply = await call(...request);
  if (reply.status >= 300) throw new Error(`HTTP ${reply.status}: ${reply.text}`);
  return reply;
}

/** Enrols the agents in five zones, and waits until one zone is down. */
async function enrol(url: string, size: number): Promise<void> {
  const keys: string[] = [];
  for (let zone = 0; zone < ZONES; zone++) {
    const body = {
      name: `zone-${zone}`,
      labels: { zone: `zone-${zone}` },
      timeoutSeconds: zone === 0 ? 1 : 86_400,
      graceSeconds: 0,
    };
    keys.push((await succeed('POST', `${url}${P}/enrolment-keys`, body, bearer(ADMIN_TOKEN))).json.key);
  }
  let next = 0;
  await Promise.all(
    Array.from({ length: 200 }, async () => {
      for (let at = next++; at < size; at = next++)
        await succeed('GET', `${url}/ping/${keys[at % ZONES]}/agent-${at}.host?create=1`);
    }),
  );
  const down = async (): Promise<number> =>
    (await succeed('GET', `${url}${P}/summary`, undefined, bearer(ADMIN_TOKEN))).json.agents.down;
  while ((await down()) < size / ZONES) await sleep(500);
}

async function withFleet(size: number, use: (fleet: Fleet) => Promise<void>): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), 'stillhere-bench-'));
  const env = {
    STILLHERE_DATA_DIR: folder,
    STILLHERE_PORT: '0',
    STILLHERE_ADMIN_TOKEN: ADMIN_TOKEN,
    STILLHERE_LOG_LEVEL: 'error',
  };
  const server = spawn(process.execPath, [CLI, 'serve'], { env, stdio: ['ignore', 'pipe', 'inherit'] });
  const exited = once(server, 'exit');
  try {
    let url = '';
    for await (const line of createInterface(server.stdout)) {
      url = /listening on (\S+)/.exec(line)?.[1] ?? '';
      if (url) break;
    }
    await enrol(url, size);
    const invitation = await succeed(
      'POST',
      `${url}${P}/invitations`,
      { role: 'viewer' },
      bearer(ADMIN_TOKEN),
    );
    const account = {
      token: new URL(invitation.json.url).hash.slice(1),
      username: 'bench',
      password: ADMIN_TOKEN,
    };
    const { headers } = await succeed('POST', `${url}/api/v1/links/redeem`, account, {
      'x-stillhere-csrf': '1',
    });
    await use({ size, url, cookie: String(headers['set-cookie']).split(';')[0] ?? '' });
  } finally {
    server.kill();
    await exited;
    rmSync(folder, { recursive: true });
  }
}

/** The page's own time at the first frame in which the expression holds. */
function whenTrue(page: Page, expression: string): Promise<number> {
  return page.evaluate(`new Promise((resolve, reject) => {
    setTimeout(() => reject(new Error('The page did not get there.')), 60_000);
    const check = () => (${expression}) ? resolve(performance.now()) : requestAnimationFrame(check);
    check();
  })`);
}

interface Visit {
  screenMs: number;
  searchMs: number;
  polled: string[];
}

/** Opens the agents page with an empty cache, then searches for one agent, which reads the whole fleet. */
async function visit(browser: Browser, { url, cookie, size }: Fleet, round: number): Promise<Visit> {
  const page = await browser.newPage({ viewport: DESKTOP, extraHTTPHeaders: { cookie } });
  const requested = new Set<string>();
  page.on('request', (request) => requested.add(request.url()));
  await page.goto(`${url}/p/default`);
  const screenMs = await whenTrue(
    page,
    `['.tile.bad', '.incident', '.group', 'a.agent-row'].every((part) => document.querySelector(part))`,
  );
  const polled = [...requested].filter((each) => each.includes(P));

  const id = `agent-${size - 1 - round}.host`;
  const box = page.getByRole('searchbox');
  await box.focus();
  const typedAt = await whenTrue(page, 'true');
  await page.keyboard.insertText(id);
  const foundAt = await whenTrue(
    page,
    `document.querySelector('a.agent-row strong')?.textContent === '${id}'`,
  );
  await page.close();
  return { screenMs, searchMs: foundAt - typedAt, polled };
}

function spread(values: number[]): string {
  const [middle, least, most] = [median(values), Math.min(...values), Math.max(...values)].map(Math.round);
  return `${middle} (${least} to ${most})`;
}

function compare(work: string, unit: string, values: number[], base: number[], baseName: string): void {
  report(
    work,
    `${spread(values)} ${unit}, ${(median(values) / median(base)).toFixed(2)} of ${spread(base)} ${baseName}`,
  );
}

async function benchScreens(small: Fleet, large: Fleet): Promise<string[]> {
  const browser = await launchChromium();
  const [few, many]: [Visit[], Visit[]] = [[], []];
  try {
    await visit(browser, small, ROUNDS);
    for (let round = 0; round < ROUNDS; round++) {
      await sleep(IDLE_MS);
      few.push(await visit(browser, small, round));
      many.push(await visit(browser, large, round));
    }
  } finally {
    await browser.close();
  }
  for (const [work, figure] of [
    ['first useful screen', 'screenMs'],
    ['search', 'searchMs'],
  ] as const) {
    const of = (visits: Visit[]): number[] => visits.map((each) => each[figure]);
    compare(`Dashboard, 100,000 agents: ${work}`, 'ms', of(many), of(few), 'with 100');
  }
  return many[0]?.polled ?? [];
}

async function pingsPerSecond(pingUrl: string): Promise<number> {
  const { stdout } = await promisify(execFile)('wrk', ['-t1', '-c64', '-d6s', pingUrl]);
  if (/Non-2xx|Socket errors/.test(stdout)) throw new Error(stdout);
  return Number(/Requests\/sec:\s*([\d.]+)/.exec(stdout)?.[1]);
}

/** Replays a real page's polls, since 20 browsers would take the processor from the server. */
async function whileWatched(fleet: Fleet, polled: string[], measure: () => Promise<number>): Promise<number> {
  const headers = { cookie: fleet.cookie, 'cache-control': 'max-stale' };
  const watching = { over: false };
  const watchers = Array.from({ length: DASHBOARDS }, async (_value, at) => {
    await sleep((at * POLL_MS) / DASHBOARDS);
    while (!watching.over)
      await Promise.all([sleep(POLL_MS), ...polled.map((url) => succeed('GET', url, undefined, headers))]);
  });
  const measured = sleep(POLL_MS)
    .then(measure)
    .finally(() => (watching.over = true));
  await Promise.all([measured, ...watchers]);
  return measured;
}

async function benchIngest(fleet: Fleet, polled: string[]): Promise<void> {
  const { json } = await succeed(
    'POST',
    `${fleet.url}${P}/agents`,
    { id: 'load', timeoutSeconds: 86_400 },
    bearer(ADMIN_TOKEN),
  );
  const measure = (): Promise<number> => pingsPerSecond(json.pingUrl);
  const [alone, watched]: [number[], number[]] = [[], []];
  await measure();
  for (let round = 0; round < ROUNDS; round++) {
    alone.push(await measure());
    watched.push(await whileWatched(fleet, polled, measure));
  }
  compare(`Ingest with ${DASHBOARDS} open dashboards`, 'pings/s', watched, alone, 'with none');
}

/** The dashboard on SQLite with 100,000 agents, 20,000 of them down, against 100. It needs chromium and wrk. */
export function benchDashboard(): Promise<void> {
  return withFleet(100, (small) =>
    withFleet(100_000, async (large) => benchIngest(large, await benchScreens(small, large))),
  );
}
