import { addJob } from '../fleet/jobs.js';
import { goThrough } from '../fleet/troubles.js';
import {
  configOf,
  hasOpenOutage,
  incidentsOf,
  isNotice,
  startDesk,
  subscribeDesk,
} from '../receivers/desk.js';
import { pageOf, startPager, subscribePager } from '../receivers/pager.js';
import { accept, refuse } from '../receivers/receiver.js';
import type { Stage } from '../stage.js';
import { until } from '../waiting.js';

const SELECTOR = { team: 'payments' };

/** A webhook that hears of every outage, and a desk that hears of one team's. They have no channels yet. */
async function startPair(stage: Stage, name: string) {
  const pager = await startPager(`${name} pager`, stage.defer);
  const desk = await startDesk(`${name} desk`, stage.defer);
  stage.guests.push(pager);
  stage.desks.push(desk);
  return { pager, desk };
}

async function addPair(stage: Stage, name: string) {
  const { pager, desk } = await startPair(stage, name);
  const pagerPath = `/channels/${await subscribePager(stage, pager)}`;
  const deskPath = `/channels/${await subscribeDesk(stage, desk, SELECTOR)}`;
  return { pager, desk, pagerPath, deskPath };
}

/** Removes two channels and repoints two, while each has outages open and the notice that another is broken. */
export async function changeChannels(stage: Stage) {
  const agentId = 'billing';
  const job = await addJob(stage, agentId, SELECTOR.team);
  const [removed, repointed] = [await addPair(stage, 'removed'), await addPair(stage, 'repointed')];
  const successor = await startPair(stage, 'new');
  const broken = await startPager('broken', stage.defer);
  stage.guests.push(broken);
  const brokenId = await subscribePager(stage, broken, SELECTOR);
  broken.behaviour = refuse(410);

  const cause = async () => {
    await job.fail();
    for (const { pager, desk } of [removed, repointed]) {
      const hasNotice = () => pager.sends.some(({ event }) => event === 'channel.broken');
      await until(
        `${pager.name} has the page and the notice`,
        () => pageOf(pager, agentId, 0) && hasNotice(),
      );
      await until(
        `${desk.name} has the page and the notice`,
        () => hasOpenOutage(desk) && incidentsOf(desk).some(({ opening }) => isNotice(opening)),
      );
    }
    await stage.api('DELETE', removed.pagerPath);
    await stage.api('DELETE', removed.deskPath);
    await stage.api('PATCH', repointed.pagerPath, { config: { url: successor.pager.url } });
    await stage.api('PATCH', repointed.deskPath, { config: configOf(successor.desk) });
    await until(
      'the new addresses are told of what is still down',
      () => pageOf(successor.pager, agentId, 0) && hasOpenOutage(successor.desk),
    );
    broken.behaviour = accept;
    await stage.api('POST', `/channels/${brokenId}/test`);
    await until('the mended channel gets its page', () => pageOf(broken, agentId, 0));
  };
  await goThrough(stage, { agentId, reason: 'failure', cause, remedy: job.succeed });
}
