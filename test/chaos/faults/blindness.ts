import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from 'pg';
import { MINUTE, SECOND } from '../../../src/support/time.js';
import type { Death } from '../fleet/fleet.js';
import { LIVING_RESERVE } from '../fleet/groups.js';
import { addJob, EVERY_MINUTE, keepSchedule, slotAfter } from '../fleet/jobs.js';
import { goThrough } from '../fleet/troubles.js';
import { incidentsOf } from '../receivers/desk.js';
import { pageOf, pageOfDeath } from '../receivers/pager.js';
import { addDesk, type Stage } from '../stage.js';
import { until } from '../waiting.js';
import { freeze, killAll } from './crashes.js';

/** For the watch's advance, the sweep, the send, and a busy machine. */
const LATENESS_MS = 5 * SECOND;
const LOCKED_AGENTS = 100;
/** More than one agent may have waiting at a replica. */
const FLOOD_CONNECTIONS = 150;
const FLOOD_PAUSE_MS = 200;
const GASPING_AGENTS = 20;

/** Runs a fault that must delay nobody else's page. */
async function pagingOnTime(stage: Stage, fault: () => Promise<unknown>) {
  const limitMs = stage.windowMs + LATENESS_MS;
  const startedAt = Date.now();
  await fault();
  const isDue = ({ agentId, from }: Death) =>
    startedAt <= from && from + limitMs <= Date.now() && !stage.fleet.held.has(agentId);
  const due = stage.fleet.deaths.filter(isDue);
  const late = due.filter(
    (death) => (pageOfDeath(stage.pagers[0], death)?.at ?? Infinity) > death.from + limitMs,
  );
  if (due.length === 0) stage.breaches.push('inconclusive: no page came due during the fault');
  if (late.length === 0) return;
  const gaps = await stage.sql(`select from stillhere_gaps where "endedAt" > ${startedAt}`);
  stage.breaches.push(`${late.length} of ${due.length} pages were late, with ${gaps.length} gaps meanwhile`);
}

async function inOpenTransaction({ postgres }: Stage, statement: string, meanwhile: () => Promise<unknown>) {
  const client = new Client(postgres.url);
  await client.connect();
  try {
    await client.query(`begin; ${statement}`);
    await meanwhile();
  } finally {
    await client.end();
  }
}

/** Locks the rows of living agents, among them all that keep a pool above its minimum. */
export function lockRows(stage: Stage, forMs: number) {
  const ids = [...LIVING_RESERVE, ...stage.fleet.setAside(LOCKED_AGENTS - LIVING_RESERVE.length)];
  const statement = `select from agents where id = any('{${ids.join()}}') order by key for update`;
  return inOpenTransaction(stage, statement, async () => {
    const lockedAt = Date.now();
    await pagingOnTime(stage, () => sleep(forMs));
    if (ids.some((id) => stage.fleet.acknowledged.get(id)?.some(({ from }) => from > lockedAt)))
      stage.breaches.push('a heartbeat was acknowledged while its row was locked');
  });
}

/** Keeps every heartbeat from being stored, until every receiver has been told so and then that it is over. */
export async function lockTable(stage: Stage) {
  const { pagers, desks } = stage;
  const allHave = (event: string) => pagers.every(({ sends }) => sends.some((send) => send.event === event));
  const isAtEveryDesk = () =>
    desks.every((desk) => incidentsOf(desk).some(({ opening }) => opening.summary.includes('cannot watch')));
  stage.crashes++;
  await inOpenTransaction(stage, 'lock table agents in exclusive mode', () =>
    until('everyone is told that Stillhere cannot watch', () => allHave('server.blind') && isAtEveryDesk()),
  );
  await until('every pager is told that Stillhere is watching', () => allHave('server.watching'));
}

/** One job reports failures to every replica, faster than they can be stored. */
export async function floodFailures(stage: Stage, forMs: number) {
  const agentId = 'flooder';
  const job = await addJob(stage, agentId, 'floods');
  const link = stage.fleet.linkTo(`${job.path}/fail`);
  const statuses = new Set<number>();
  const flood = async (url: string) => {
    for (const end = Date.now() + forMs; Date.now() < end;) {
      const status = await link.beat(url, MINUTE);
      statuses.add(status);
      if (status !== 200) await sleep(FLOOD_PAUSE_MS);
    }
  };
  const urls = stage.replicas.flatMap(({ url }) => Array.from({ length: FLOOD_CONNECTIONS }, () => url));
  const cause = () => pagingOnTime(stage, () => Promise.all(urls.map(flood)));
  await goThrough(stage, { agentId, reason: 'failure', cause, remedy: job.succeed });
  if (!statuses.has(429)) stage.breaches.push('the flood was never answered with 429');
  for (const status of statuses)
    if (![200, 429, 503].includes(status)) stage.breaches.push(`the flood was answered with ${status}`);
}

/** Agents send a heartbeat to a frozen replica and die. They stay dead for long enough after its thaw to page again. */
export async function thawOnStaleHeartbeats(stage: Stage) {
  const { fleet, windowMs, replicas } = stage;
  const [frozen] = replicas;
  const answers: number[] = [];
  const aftermath = freeze(stage, [frozen], 2.5 * windowMs).then(() => sleep(windowMs + LATENESS_MS));
  for (const id of fleet.setAside(GASPING_AGENTS))
    fleet.kill(id, async (death) => {
      answers.push(await fleet.lastGasp(id, frozen.url));
      await aftermath;
      while (!pageOfDeath(stage.pagers[0], death)) await fleet.rest(500);
    });
  await aftermath;
  if (answers.includes(200)) stage.breaches.push('a thawed replica stored a stale heartbeat');
  if (!answers.some((status) => status !== 0))
    stage.breaches.push('inconclusive: no stale heartbeat was answered');
}

/**
 * Every replica is down at a slot, so two jobs lose a success that they send only once. One meets its next slot, and
 * the other misses that too.
 */
export async function loseSuccesses(stage: Stage) {
  const { fleet, pagers, replicas } = stage;
  const desk = await addDesk(stage, 'exports');
  // The jobs must exist, and the replicas be gone, before the slot.
  const slot = slotAfter(Date.now() + 3 * SECOND);
  await fleet.rest(slot - 3 * SECOND - Date.now());
  const lucky = await addJob(stage, 'lucky', 'exports', EVERY_MINUTE);
  const unlucky = await addJob(stage, 'unlucky', 'archives', EVERY_MINUTE);
  const restarted = killAll(stage, slot + 2 * SECOND - Date.now());
  const sendOnce = async (path: string) => {
    await sleep(slot - Date.now());
    if ((await fleet.linkTo(path).beat(replicas[0].url, SECOND)) !== 0)
      stage.breaches.push('inconclusive: a success was not lost');
  };
  const pagesOf = (id: string) =>
    pagers[0].sends.flatMap(({ event, severity, episodes }) =>
      episodes
        .filter(({ agentId }) => agentId === id && event === 'agent.offline')
        .map(({ unconfirmed }) => `${unconfirmed ? 'unconfirmed' : 'confirmed'} ${severity}`),
    );
  await Promise.all([
    restarted,
    goThrough(stage, {
      agentId: 'lucky',
      reason: 'missed_run',
      desk,
      cause: () => sendOnce(lucky.path),
      remedy: () => void keepSchedule(stage, lucky.path, slot + MINUTE),
    }),
    goThrough(stage, {
      agentId: 'unlucky',
      reason: 'missed_run',
      async cause() {
        await sendOnce(unlucky.path);
        await until('a second miss is paged', () => pageOf(pagers[0], 'unlucky', slot + MINUTE));
      },
      remedy: () => void keepSchedule(stage, unlucky.path, slot + MINUTE),
    }),
  ]);

  const atDesk = desk.sends.filter(({ action }) => action === 'trigger');
  const doubted = atDesk.map(
    ({ summary, severity }) => `${/unconfirmed/i.test(summary) ? 'unconfirmed' : summary} ${severity}`,
  );
  for (const [what, got, expected] of [
    ['one lost success', pagesOf('lucky'), 'unconfirmed warning'],
    ['one lost success at a desk', doubted, 'unconfirmed warning'],
    ['a lost success and a miss', pagesOf('unlucky'), 'unconfirmed warning, confirmed critical'],
  ] as const)
    if (got.join(', ') !== expected) stage.breaches.push(`${what} was paged as: ${got.join(', ')}`);
}
