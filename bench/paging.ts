import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { formatCount } from '../src/support/format.js';
import { call } from '../test/helpers/http.js';
import { listen } from '../test/helpers/net/ports.js';
import { runSql } from '../test/helpers/programs/postgres.js';
import { type Backend, Installation, numbersTo, pingPaths, tokenOf } from './installation.js';
import { drive, type LoadOptions, rotate, shuffled } from './load.js';
import { median, percentile, report } from './measure.js';
import { cpuMs, residentMib } from './processes.js';

const Webhook = z.object({
  type: z.string(),
  data: z.object({
    episodes: z.array(
      z.object({
        reason: z.string(),
        lastSeen: z.string(),
        timeoutSeconds: z.number(),
        graceSeconds: z.number(),
      }),
    ),
  }),
});

/** Subscribes a webhook, and gives the list that fills with each outage's time from deadline to arrival. */
export async function delaysOfPages(installation: Installation): Promise<number[]> {
  const delays: number[] = [];
  const receiver = createServer((request, response) => {
    void json(request).then((body) => {
      const { type, data } = Webhook.parse(body);
      for (const { lastSeen, timeoutSeconds, graceSeconds } of type === 'agent.offline'
        ? data.episodes.filter(({ reason }) => reason === 'silence')
        : []) {
        delays.push(Date.now() - Date.parse(lastSeen) - 1000 * (timeoutSeconds + graceSeconds));
      }
      return response.end();
    });
  }).unref();
  const config = { url: `http://127.0.0.1:${await listen(receiver)}` };
  const { json: channel } = await installation.api('POST', '/channels', {
    name: 'bench',
    type: 'webhook',
    config,
  });
  await installation.api('POST', '/subscriptions', { channelId: channel.id });
  return delays;
}

export async function until(isDone: () => boolean | Promise<boolean>, patienceMs: number): Promise<void> {
  for (const giveUpAt = Date.now() + patienceMs; !(await isDone()); await sleep(50)) {
    if (Date.now() > giveUpAt) throw new Error('The pages did not all arrive.');
  }
}

/** Has the first agents beat now for the last time, with this long to live. */
export function killTogether(installation: Installation, count: number, timeoutMs: number): Promise<void> {
  return installation.update(
    count,
    `"lastSeen" = ${Date.now()}, "newAt" = null, "timeoutMs" = ${timeoutMs}, "graceMs" = 0, "checkAt" = 0`,
  );
}

/** Connections that pause, so that together they send about this many requests a second. */
function pacedAt(perSecond: number): Partial<LoadOptions> {
  return { connections: Math.round(perSecond / 40), pauseMs: 20 };
}

/** Agents whose deadlines fall 4 to 16 s from now. */
async function addProbes(installation: Installation, count: number): Promise<void> {
  for (const number of numbersTo(count)) {
    const timeoutSeconds = 4 + Math.round(Math.random() * 12_000) / 1000;
    const { json: probe } = await installation.api('POST', '/agents', {
      id: `probe-${number}`,
      timeoutSeconds,
      graceSeconds: 0,
    });
    await call('GET', probe.pingUrl);
  }
}

/** How long other agents' pages take while one credential sends signals as fast as it can. */
export async function benchFloods(backend: Backend): Promise<void> {
  const PROBES = 50;
  const FLOODS: Record<string, (ping: (job: number) => string) => string[]> = {
    'one job failing': (ping) => [`${ping(0)}/fail?create=1`],
    'one job failing and recovering': (ping) => [`${ping(0)}/fail?create=1`, `${ping(0)}?create=1`],
    '1,000 jobs failing and recovering': (ping) =>
      ['/fail', ''].flatMap((signal) => numbersTo(1000).map((job) => `${ping(job)}${signal}?create=1`)),
  };
  for (const [name, pathsOf] of Object.entries(FLOODS)) {
    await Installation.with(backend, 0, async (installation) => {
      const delays = await delaysOfPages(installation);
      const { json: enrolment } = await installation.api('POST', '/enrolment-keys', {
        name: 'flood',
        timeoutSeconds: 3600,
      });
      await addProbes(installation, PROBES);
      const paths = pathsOf((job) => `/ping/${enrolment.key}/job-${job}`);
      const load = await drive(installation.server.url, paths, { seconds: 18, mayBeRefused: true });
      await until(() => delays.length >= PROBES, 180_000);
      report(
        `Deadline to webhook beside ${name}, ${formatCount(Math.round(load.perSecond))} requests/s, ${backend.name}`,
        `median ${Math.round(median(delays))} ms, slowest ${Math.round(percentile(delays, 1))} ms`,
      );
    });
  }
}

export function benchLatency(backend: Backend): Promise<void> {
  const PROBES = 200;
  return Installation.with(backend, 100_000, async (installation) => {
    const { url, pid } = installation.server;
    const delays = await delaysOfPages(installation);
    const paths = pingPaths(100_000);
    const top = await drive(url, paths, { seconds: 5 });
    await addProbes(installation, PROBES);
    const load = await drive(url, paths, { seconds: 18, ...pacedAt(top.perSecond / 2) });
    await until(() => delays.length >= PROBES, 10_000);
    const share = (load.perSecond / top.perSecond).toFixed(2);
    report(
      `Deadline to webhook at ${share} of the top rate, ${backend.name}`,
      `median ${median(delays)} ms, p99 ${percentile(delays, 0.99)} ms`,
    );
    report(
      `Peak memory with 100,000 agents, ${backend.name}`,
      `${residentMib(pid, 'at its peak').toFixed(0)} MiB`,
    );
  });
}

async function storm(backend: Backend, deaths: number): Promise<void> {
  const BYSTANDERS = 100_000;
  const FLEET_RATE = BYSTANDERS / 10;
  await Installation.with(backend, deaths + BYSTANDERS, async (installation) => {
    const { url } = installation.server;
    const delays = await delaysOfPages(installation);
    let paths = shuffled(numbersTo(BYSTANDERS)).map((number) => `/ping/${tokenOf(deaths + number)}`);
    await drive(url, paths, { seconds: 1 });
    const load = { seconds: 4, ...pacedAt(FLEET_RATE) };
    const usual = await drive(url, paths, load);
    const timeoutMs = 2000 + deaths / 10;
    const deadline = Date.now() + timeoutMs;
    await killTogether(installation, deaths, timeoutMs);
    await sleep(deadline - 1000 - Date.now());
    const p99s: number[] = [];
    await until(async () => {
      const meanwhile = await drive(url, paths, load);
      // Every bystander needs its turn, or it dies too.
      paths = rotate(paths, meanwhile);
      p99s.push(meanwhile.p99Ms);
      return delays.length >= deaths;
    }, 180_000);
    const audited = await installation.count(`stillhere_audit where action = 'agent.offline_detected'`);
    if (audited !== deaths || delays.length !== deaths)
      throw new Error(`${audited} were audited and ${delays.length} delivered.`);
    const ofUsual = (p99Ms: number): string => (p99Ms / usual.p99Ms).toFixed(1);
    const slowest = (percentile(delays, 1) / 1000).toFixed(1);
    report(
      `${formatCount(deaths)} die together beside ${formatCount(Math.round(usual.perSecond))} beats/s, ${backend.name}`,
      `all delivered in ${slowest} s; heartbeat p99 ${ofUsual(median(p99s))} (at worst ${ofUsual(Math.max(...p99s))}) of its usual ${usual.p99Ms.toFixed(0)} ms`,
    );
  });
}

export async function benchStorms(backend: Backend): Promise<void> {
  for (const deaths of [10_000, 100_000]) await storm(backend, deaths);
}

export async function benchIdle(backend: Backend): Promise<void> {
  const SECONDS = 30;
  await Installation.with(backend, 0, async ({ server }) => {
    const atStart = residentMib(server.pid).toFixed(0);
    // V8 gives back the garbage of start-up only after a while.
    await sleep(SECONDS * 1000);
    report(
      `Memory when idle, ${backend.name}`,
      `${residentMib(server.pid).toFixed(0)} MiB (${atStart} MiB just after the start)`,
    );
  });
  await Installation.with(backend, 1_000_000, async (installation) => {
    const { url, pid } = installation.server;
    await installation.update(1_000_000, `"lastSeen" = ${Date.now()}, "newAt" = null, "timeoutMs" = 600000`);
    if (backend.postgres)
      for (const statement of ['vacuum', 'checkpoint']) await runSql(installation.databaseUrl, statement);
    const cpu = (): number => cpuMs(pid) + (backend.postgres ? cpuMs(backend.postgres.pid) : 0);
    const before = cpu();
    await sleep(SECONDS * 1000);
    const share = (cpu() - before) / (SECONDS * 10);
    const { maxMs } = await drive(url, pingPaths(1000), { seconds: 16, connections: 1, pauseMs: 5 });
    report(
      `Sweeps of 1,000,000 healthy agents, ${backend.name}`,
      `${share.toFixed(1)}% of a core; slowest heartbeat ${maxMs.toFixed(0)} ms`,
    );
  });
}
