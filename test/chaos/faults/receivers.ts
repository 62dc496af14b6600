import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../../../src/support/time.js';
import type { Death } from '../fleet/fleet.js';
import { addJob } from '../fleet/jobs.js';
import { goThrough } from '../fleet/troubles.js';
import { incidentsOf } from '../receivers/desk.js';
import { type Pager, pageOfDeath, type Send } from '../receivers/pager.js';
import { accept, hang, refuse } from '../receivers/receiver.js';
import { addDesk, type Stage } from '../stage.js';
import { until } from '../waiting.js';

const RETRY_AFTER_SECONDS = 5;
/** Slower than the news comes, so that a backlog lasts. */
const SLOW_ANSWER_MS = 500;
/** About three episodes. */
const SMALL_BODY_BYTES = 2000;
const MASS_DEATH = 30;
const FLAPS = 6;
/** The one send that may go first, and one that was already on its way. */
const MAX_SENDS_AHEAD = 2;

/** Three receivers fail, each in its own way, and the first must not notice. */
export async function failReceivers(stage: Stage, forMs: number) {
  const [steady, unavailable, limiting, hanging] = stage.pagers;
  unavailable.behaviour = refuse(503);
  limiting.behaviour = refuse(429, { 'retry-after': RETRY_AFTER_SECONDS });
  hanging.behaviour = hang;
  await sleep(forMs);
  for (const pager of stage.pagers) pager.behaviour = accept;

  const hung = hanging.sends.filter(({ taken }) => !taken);
  const passed = (from: Send, to: Send) => steady.sends.filter(({ at }) => from.at < at && at < to.at).length;
  // Behind a hanging send it would manage one of its own for each of those.
  if (hung.length < 2 || passed(hung[0], hung[1]) < 5)
    stage.breaches.push('a failing receiver held up another');
  const isEarly = (send: Send, at: number) =>
    !send.taken && limiting.sends[at + 1]?.at - send.at < RETRY_AFTER_SECONDS * SECOND;
  if (limiting.sends.some(isEarly)) stage.breaches.push('a send came before its Retry-After');
}

function isLive({ event, episodes }: Send) {
  return event === 'agent.offline' && episodes.some(({ endedAt }) => endedAt === null);
}

/**
 * Has agents die while the pagers are slow, and counts the sends of old news that each page waits for. It is queued for
 * every pager by the time that the first has it. An agent's own earlier news may go first, so these have had none.
 */
async function expectLiveFirst(stage: Stage, pagers: Pager[], ids: string[], apartMs: number) {
  const deaths: Pick<Death, 'agentId' | 'from'>[] = [];
  for (const agentId of ids) {
    const death = { agentId, from: 0 };
    const isToldToAll = () => stage.pagers.every((pager) => pageOfDeath(pager, death));
    stage.fleet.kill(agentId, async () => {
      while (!isToldToAll() && !stage.isOver) await stage.fleet.rest(500);
    });
    deaths.push(death);
    await sleep(apartMs);
  }
  for (const pager of pagers) {
    let mostAhead = 0;
    for (const death of deaths) {
      const queued = await until(`${death.agentId} is paged`, () => pageOfDeath(stage.pagers[0], death));
      const page = await until(`${pager.name} hears of ${death.agentId}`, () => pageOfDeath(pager, death));
      const ahead = pager.sends.filter((send) => queued.at < send.at && send.at < page.at && !isLive(send));
      mostAhead = Math.max(mostAhead, ahead.length);
    }
    if (mostAhead > MAX_SENDS_AHEAD)
      stage.breaches.push(`a live page to ${pager.name} waited for ${mostAhead} sends of old news`);
  }
}

/** One receiver rejects every end, one takes only small bodies, and one comes back to a backlog. All are slow. */
export async function buildBacklogs(stage: Stage) {
  const [, ...pagers] = stage.pagers;
  const [rejecting, small, returning] = pagers;
  const [apart, together] = [stage.fleet.setAside(20), stage.fleet.setAside(MASS_DEATH)];
  rejecting.behaviour = (response, send) =>
    (send.event === 'agent.online' ? refuse(422) : accept)(response, send);
  small.behaviour = (response, send) =>
    (send.body.length > SMALL_BODY_BYTES ? refuse(413) : accept)(response, send);
  returning.behaviour = refuse(503);
  // Its retries come after 1, 3 and 7 s, so it is tried again soon after it is back.
  await sleep(6 * SECOND);
  returning.behaviour = accept;
  for (const pager of pagers) pager.delayMs = SLOW_ANSWER_MS;
  await Promise.all([
    expectLiveFirst(stage, pagers, apart, 250),
    expectLiveFirst(stage, pagers, together, 0),
  ]);
  for (const pager of pagers) Object.assign(pager, { behaviour: accept, delayMs: 0 });
  for (const { name, sends } of [rejecting, small])
    if (!sends.some(({ rejected }) => rejected))
      stage.breaches.push(`inconclusive: ${name} rejected nothing`);
}

/** A desk is down while one job flaps, and comes back when another has failed. */
export async function flapUnheard(stage: Stage) {
  const team = 'imports';
  const desk = await addDesk(stage, team);
  const [flapping, failing] = [await addJob(stage, 'flapping', team), await addJob(stage, 'failing', team)];
  desk.behaviour = refuse(503);
  for (let flaps = 0; flaps < FLAPS; flaps++) {
    const cause = () => flapping.fail().then(() => sleep(SECOND));
    await goThrough(stage, { agentId: 'flapping', reason: 'failure', cause, remedy: flapping.succeed });
    // Any faster, and the flaps would share one incident, as a flood of failures does.
    await sleep(4 * SECOND);
  }
  const taken = () => desk.sends.filter((send) => send.taken);
  const cause = async () => {
    await failing.fail(2);
    await sleep(SECOND);
    desk.behaviour = accept;
    await until(`${desk.name} has caught up`, () => incidentsOf(desk).length > 1);
  };
  await goThrough(stage, { agentId: 'failing', reason: 'failure', cause, remedy: failing.succeed });

  const place = taken().findIndex(({ summary }) => summary.startsWith('failing failed'));
  if (place === -1 || place > 1)
    stage.breaches.push(`${desk.name} did not get the live page within one send`);
  const told = taken().flatMap(({ summary }) => (summary.includes('flapping') ? summary : []));
  if (told.join() !== `Already over: flapping failed ${FLAPS} times`)
    stage.breaches.push(`${desk.name} did not get one catch-up, but: ${told.join('; ')}`);
}
