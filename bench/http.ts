import { readFileSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { MAX_LEAD_MS } from '../src/agents/heartbeats/group-commit.js';
import { readNow } from '../src/db/database.js';
import { formatCount } from '../src/support/format.js';
import { call } from '../test/helpers/http.js';
import { runSql } from '../test/helpers/programs/postgres.js';
import {
  type Backend,
  type Credential,
  Installation,
  numbersTo,
  pingPathOf,
  pingPaths,
} from './installation.js';
import { drive, type LoadOptions, rotate, shuffled } from './load.js';
import { median, report } from './measure.js';
import { cpuMs, residentMib, startBaseline } from './processes.js';

const ROUNDS = 3;
const SECONDS = 3;
const VERIFIED = 4000;

interface Comparison {
  perSecond: number;
  /** The median of each round's ratio to the baseline. */
  ratio: number;
  baseline: number;
}

/** Alternates between the two, so that a machine that slows down slows both. */
async function compare(
  url: string,
  baselineUrl: string,
  allPaths: string[],
  options: Partial<LoadOptions> = {},
): Promise<Comparison> {
  let paths = allPaths;
  const rounds: { ours: number; theirs: number }[] = [];
  for (let round = 0; round <= ROUNDS; round++) {
    const theirs = await drive(baselineUrl, paths.slice(0, 20_000), { seconds: SECONDS, ...options });
    const ours = await drive(url, paths, { seconds: SECONDS, ...options });
    paths = rotate(paths, ours);
    // The first round warms both up.
    if (round > 0) rounds.push({ ours: ours.perSecond, theirs: theirs.perSecond });
  }
  return {
    perSecond: median(rounds.map(({ ours }) => ours)),
    baseline: median(rounds.map(({ theirs }) => theirs)),
    ratio: median(rounds.map(({ ours, theirs }) => ours / theirs)),
  };
}

const rate = (perSecond: number): string => `${formatCount(Math.round(perSecond))}/s`;

function describe({ perSecond, ratio, baseline }: Comparison, against = 'the no-op server'): string {
  return `${rate(perSecond)}, ${ratio.toFixed(2)} of ${against} (${rate(baseline)})`;
}

/** Pings each agent once, kills the server in mid-flow, and looks up every heartbeat that it acknowledged. */
async function verify(installation: Installation, by: Credential): Promise<void> {
  const { db, server } = installation;
  // A heartbeat can put `lastSeen` this far ahead.
  await sleep(MAX_LEAD_MS);
  const startedAt = await readNow(db);
  const waiting = shuffled(numbersTo(VERIFIED));
  const acknowledged: number[] = [];
  const pingSome = async (): Promise<void> => {
    for (let key = waiting.pop(); key; key = waiting.pop()) {
      if ((await call('GET', server.url + pingPathOf(key, by))).status !== 200) return;
      if (acknowledged.push(key) === VERIFIED / 2) await server.stop('SIGKILL');
    }
  };
  await Promise.allSettled(numbersTo(256).map(pingSome));
  const stored = await installation.count(
    `agents where "lastSeen" >= ${startedAt} and key in (0, ${acknowledged.join()})`,
  );
  if (stored < Math.max(acknowledged.length, VERIFIED / 2))
    throw new Error(`${acknowledged.length} heartbeats were acknowledged, and ${stored} stored.`);
  await installation.start();
}

async function measured(
  installation: Installation,
  baselineUrl: string,
  agents: number,
  by: Credential = 'token',
  options?: Partial<LoadOptions>,
): Promise<Comparison> {
  const result = await compare(installation.server.url, baselineUrl, pingPaths(agents, by), options);
  await verify(installation, by);
  return result;
}

export async function benchHttp(backend: Backend): Promise<void> {
  const noOp = await startBaseline();
  await Installation.with(backend, 20_000, async (installation) => {
    for (const by of ['token', 'enrolment key'] as const) {
      report(
        `HTTP by ${by}, 20,000 agents, ${backend.name}`,
        describe(await measured(installation, noOp.url, 20_000, by)),
      );
    }
    const reconnecting = await measured(installation, noOp.url, 20_000, 'token', { reconnect: true });
    report(`A new connection for each ping, ${backend.name}`, describe(reconnecting));
    if (!backend.postgres) return;
    const oneEach = await startBaseline(installation.databaseUrl);
    const result = await compare(installation.server.url, oneEach.url, pingPaths(20_000));
    report('HTTP by token, 20,000 agents, PostgreSQL', describe(result, 'one UPDATE each'));
    await oneEach.stop();
  });
  await noOp.stop();
}

export async function benchMillion(backend: Backend): Promise<void> {
  const noOp = await startBaseline();
  const rateWith = (agents: number): Promise<Comparison> =>
    Installation.with(backend, agents, (installation) => measured(installation, noOp.url, agents));
  const [few, many] = [await rateWith(20_000), await rateWith(1_000_000)];
  report(
    `HTTP by token, 1,000,000 agents, ${backend.name}`,
    `${rate(many.perSecond)}, ${(many.ratio / few.ratio).toFixed(2)} of the ratio with 20,000`,
  );
  await noOp.stop();
}

async function databaseMib({ backend, folder, databaseUrl }: Installation): Promise<number> {
  if (!backend.postgres)
    return (
      ['', '-wal'].reduce((sum, suffix) => sum + statSync(`${folder}/stillhere.db${suffix}`).size, 0) /
      2 ** 20
    );
  return (
    Number((await runSql(databaseUrl, 'select pg_database_size(current_database()) as bytes'))[0].bytes) /
    2 ** 20
  );
}

export function benchEndurance(backend: Backend): Promise<void> {
  return Installation.with(backend, 20_000, async (installation) => {
    const { url, pid } = installation.server;
    const paths = pingPaths(20_000);
    const startedCpu = cpuMs(pid);
    let total = 0;
    for (const target of [1e6, 5e6, 10e6]) {
      for (let runs = 0; total < target && runs < 200; runs++)
        total += (await drive(url, paths, { seconds: 5 })).answered;
      const sizes = `database ${(await databaseMib(installation)).toFixed(1)} MiB, memory ${residentMib(pid).toFixed(0)} MiB`;
      report(
        `After ${formatCount(total)} heartbeats, ${backend.name}`,
        `${sizes}, ${((1000 * (cpuMs(pid) - startedCpu)) / total).toFixed(0)} µs of CPU each`,
      );
    }
  });
}

/** Any other server, from a file of its ping URLs. */
export async function benchUrls(file: string): Promise<void> {
  const urls = readFileSync(file, 'utf8')
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean)
    .map((line) => new URL(line));
  const [first] = urls;
  if (!first || urls.some(({ origin }) => origin !== first.origin))
    throw new Error(`${file} must list URLs of one server, one on each line.`);
  const noOp = await startBaseline();
  const paths = shuffled(urls.map(({ pathname, search }) => pathname + search));
  report(
    `${formatCount(urls.length)} URLs of ${first.host}`,
    describe(await compare(first.origin, noOp.url, paths)),
  );
  await noOp.stop();
}
