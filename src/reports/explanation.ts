import { z } from 'zod';
import { meetsConditions, Rule } from '../automation/rule.js';
import { ruleStore, ruleViewer } from '../automation/rule-store.js';
import type { Queries } from '../db/database.js';
import { fromJson, toJson } from '../db/json.js';
import { Channel, channelStore, toChannel } from '../delivery/channel-store.js';
import { Delivery, listDeliveries } from '../delivery/delivery-log.js';
import { SEVERITIES } from '../delivery/tables.js';
import type { HoldReason } from '../paging/holds/hold.js';
import { Episode, listEpisodes } from '../paging/outages/episodes.js';
import { readSubscribers, subscribersOf } from '../paging/subscriptions.js';
import { sinceLine } from '../paging/wording/phrases.js';
import { loneTitle } from '../paging/wording/titles.js';
import { formatDuration, formatTime, toMs } from '../support/time.js';
import type { Agent, Prospect } from './agents.js';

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
  silence: 'It was recorded but not announced, because of a silence.',
  parent: 'It was recorded but not announced, because its parent was silent too.',
  pool: 'It was recorded but not announced, because its pool stood in for it.',
};

function whyPaged(episode: Episode): string {
  const { reason, detail, silentSeconds, timeoutSeconds, graceSeconds, gapSeconds } = episode;
  if (reason !== 'silence')
    return [
      `${loneTitle('It', reason)}.`,
      detail ?? [],
      reason === 'failure' ? [] : sinceLine(reason, Date.parse(episode.since)),
    ]
      .flat()
      .join(' ');
  const gap = gapSeconds === null ? '' : ' Time when Stillhere was not watching was left out.';
  return `It was silent for ${duration(silentSeconds)}, past its timeout of ${duration(timeoutSeconds)} and grace of ${duration(graceSeconds)}.${gap}`;
}

function whereItStands({
  condition,
  effective,
  episode,
  schedule,
  firstContactSeconds,
  waitForFirstRun,
}: Agent): string {
  const [window, grace] = [
    duration(effective.timeoutSeconds + effective.graceSeconds),
    duration(effective.graceSeconds),
  ];
  if (condition === 'down') return `It is down. ${episode ? whyPaged(episode) : ''}`;
  if (condition === 'new' && firstContactSeconds)
    return `It has never sent a heartbeat, and counts as down ${duration(firstContactSeconds)} after it was added.`;
  if (condition === 'new' && schedule && !waitForFirstRun)
    return `It has never run, and counts as down ${grace} after its first slot.`;
  if (condition === 'new') return 'It has never sent a heartbeat, and pages only after its first.';
  if (schedule)
    return `It ${condition === 'late' ? 'is due' : 'is on schedule'}, and counts as down if a run has not succeeded ${grace} after its slot.`;
  if (condition === 'late')
    return `It is offline, but nobody is paged until it has been silent for ${window}.`;
  return `It is beating. It would count as down after ${window} of silence; shorter blips page nobody.`;
}

function whatHolds({ agent: { parent, stableSeconds, pagesAt, heldBy }, hold }: Prospect): string[] {
  return [
    ...(hold ? [hold.why] : []),
    ...(heldBy && pagesAt
      ? [`If it is silent until then, it pages at ${formatTime(Date.parse(pagesAt))}.`]
      : []),
    ...(parent === null || heldBy === 'parent'
      ? []
      : [`If it falls silent together with its parent ${parent}, the parent pages for it.`]),
    ...(stableSeconds === null
      ? []
      : [`People hear that it is back only after it has stayed up for ${duration(stableSeconds)}.`]),
  ];
}

export async function explain(db: Queries, project: string, prospect: Prospect): Promise<Explanation> {
  const { agent } = prospect;
  const recipients: Explanation['recipients'] = [];
  for (const { channelId, severity } of subscribersOf(
    await readSubscribers(db, [project]),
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
  if (agent.episode?.unconfirmed)
    reasons.push(
      'That is unconfirmed, because its ping may have been lost. It is told as a warning at most.',
    );
  if (lastEpisode?.endedAt) reasons.push(`About its last outage: ${whyPaged(lastEpisode)}`);
  if (lastEpisode?.heldBy && lastEpisode.endedAt) reasons.push(HELD[lastEpisode.heldBy]);
  if (lastEpisode?.heldBy === null && deliveries.length === 0)
    reasons.push('No channel was told of that outage.');
  reasons.push(...whatHolds(prospect));
  if (recipients.length === 0)
    reasons.push('No subscription matches its labels, so an outage would reach only the bell.');
  for (const { name, brokenAt } of recipients)
    if (brokenAt) reasons.push(`The channel ${name} is broken, so its pages are held.`);
  return {
    reasons,
    recipients: recipients.toSorted((a, b) => a.name.localeCompare(b.name)),
    rules: rules
      .filter(({ conditions }) => meetsConditions(subject, fromJson(conditions)))
      .map(await ruleViewer(db, project)),
    lastEpisode,
    deliveries,
  };
}
