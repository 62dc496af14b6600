import { z } from 'zod';
import { matchesSelector } from '../agents/labels.js';
import { meetsConditions, Rule, toRule } from '../automation/rule.js';
import { ruleStore } from '../automation/rule-store.js';
import type { Queries } from '../db/database.js';
import { fromJson, toJson } from '../db/json.js';
import { MAX_PAGE_SIZE } from '../db/page.js';
import { Channel, channelStore, toChannel } from '../delivery/channel-store.js';
import { Delivery, listDeliveries } from '../delivery/delivery-log.js';
import { SEVERITIES } from '../delivery/tables.js';
import { reasonIfSilent } from '../detection/detectors/nearest.js';
import { Episode, listEpisodes } from '../detection/episodes/episodes.js';
import type { Agent } from '../detection/fleet/agents.js';
import { standsInFor } from '../detection/pools/members.js';
import { poolStore } from '../detection/pools/pools.js';
import type { HoldReason } from '../detection/tables.js';
import { listSilences } from '../paging/holds/silences.js';
import { subscribersOf } from '../paging/subscriptions.js';
import { incidentTitle, sinceLine } from '../paging/wording.js';
import { formatDuration, toMs } from '../support/time.js';

export const Explanation = z.object({
  reasons: z.array(z.string()).describe('Why it has paged or has not, in sentences.'),
  recipients: z
    .array(Channel.extend({ severity: z.enum(SEVERITIES) }))
    .describe('Who would hear of an outage now.'),
  rules: z.array(Rule).describe('The rules that an outage would match.'),
  lastEpisode: Episode.nullable(),
  deliveries: z.array(Delivery).describe('Of the last episode.'),
});
export type Explanation = z.output<typeof Explanation>;

const duration = (seconds: number): string => formatDuration(toMs(seconds));

const HELD: Record<HoldReason, string> = {
  silence: 'It was recorded but not announced, because a silence covered it.',
  parent: 'It was recorded but not announced, because its parent was down too.',
  pool: 'It was recorded but not announced, because its pool pages for it.',
};

function whyPaged(episode: Episode): string {
  const { reason, detail, silentSeconds, timeoutSeconds, graceSeconds, gapSeconds } = episode;
  if (reason !== 'silence')
    return [
      `${incidentTitle('It', 1, {}, reason)}.`,
      detail ?? [],
      sinceLine(reason, Date.parse(episode.since)),
    ]
      .flat()
      .join(' ');
  const gap = gapSeconds === null ? '' : ' Time when Stillhere was not watching was left out.';
  return `It was silent for ${duration(silentSeconds)}, past its timeout of ${duration(timeoutSeconds)} and grace of ${duration(graceSeconds)}.${gap}`;
}

function whereItStands({ condition, effective, episode, schedule, firstContactSeconds }: Agent): string {
  const window = duration(effective.timeoutSeconds + effective.graceSeconds);
  if (condition === 'new' && firstContactSeconds)
    return `It has never sent a heartbeat, and pages ${duration(firstContactSeconds)} after it was added.`;
  if (condition === 'new') return 'It has never sent a heartbeat, and an agent pages only after its first.';
  if (condition === 'down') return `It is down. ${episode ? whyPaged(episode) : ''}`;
  if (schedule)
    return `It ${condition === 'late' ? 'is due' : 'is on schedule'}, and pages if a run has not succeeded ${duration(effective.graceSeconds)} after its slot.`;
  if (condition === 'late')
    return `It is offline, but nobody is paged until it has been silent for ${window}.`;
  return `It is beating. It would page after ${window} of silence; shorter blips page nobody.`;
}

async function whatWouldHold(
  db: Queries,
  project: string,
  { labels, parent, stableSeconds, schedule, condition, firstContactSeconds }: Agent,
): Promise<string[]> {
  const page = { limit: MAX_PAGE_SIZE };
  const silences = (await listSilences(db, project, { ...page, ended: false })).items.filter(
    ({ state, selector }) => state === 'active' && matchesSelector(labels, selector),
  );
  const expected = reasonIfSilent({
    isJob: schedule !== null,
    owesFirstContact: condition === 'new' && firstContactSeconds !== null,
  });
  const pools = (await poolStore.all(db, project)).filter((pool) =>
    standsInFor(pool, { project, labels, reason: expected }),
  );
  return [
    ...silences.map(
      ({ reason, createdBy, window }) => `It is silenced until ${window?.endsAt} by ${createdBy}: ${reason}`,
    ),
    ...pools.map(({ name }) => `It is in the pool ${name}, which pages instead of its members.`),
    ...(parent === null ? [] : [`It does not page while its parent ${parent} is down.`]),
    ...(stableSeconds === null
      ? []
      : [`People hear that it is back only after it has stayed up for ${duration(stableSeconds)}.`]),
  ];
}

export async function explain(db: Queries, project: string, agent: Agent): Promise<Explanation> {
  const subscriptions = await db.query
    .selectFrom('stillhere_subscriptions')
    .selectAll()
    .where('project', '=', project)
    .execute();
  const recipients: Explanation['recipients'] = [];
  for (const { channelId, severity } of subscribersOf(
    subscriptions,
    'agent.offline',
    project,
    agent.labels,
  )) {
    recipients.push({ ...toChannel(await channelStore.require(db, project, channelId)), severity });
  }
  // Any agent can report a failure, so every trigger but that of an end applies.
  const rules = (await ruleStore.all(db, project)).filter(
    (rule) => rule.enabled && rule.trigger !== 'worker.online',
  );
  const subject = { agentName: agent.name, labels: toJson(agent.labels) };
  const [lastEpisode = null] = (await listEpisodes(db, project, { agentId: agent.id, limit: 1 })).items;
  const deliveries = lastEpisode
    ? (await listDeliveries(db, project, { episodeId: lastEpisode.id, limit: 100 })).items
    : [];

  const reasons = [whereItStands(agent)];
  if (lastEpisode?.endedAt) reasons.push(`About its last outage: ${whyPaged(lastEpisode)}`);
  if (lastEpisode?.heldBy) reasons.push(HELD[lastEpisode.heldBy]);
  else if (lastEpisode && deliveries.length === 0) reasons.push('No channel was told of that outage.');
  reasons.push(...(await whatWouldHold(db, project, agent)));
  if (recipients.length === 0)
    reasons.push('No subscription matches its labels, so an outage would reach only the bell.');
  for (const { name, brokenAt } of recipients)
    if (brokenAt) reasons.push(`The channel ${name} is broken, so its pages are held.`);
  return {
    reasons,
    recipients,
    rules: rules.filter(({ conditions }) => meetsConditions(subject, fromJson(conditions))).map(toRule),
    lastEpisode,
    deliveries,
  };
}
