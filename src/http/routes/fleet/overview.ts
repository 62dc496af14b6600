import { z } from 'zod';
import { labelNames } from '../../../agents/tags.js';
import { failingChannelNames } from '../../../delivery/channel-health.js';
import {
  ConditionCounts,
  countByLabel,
  countConditions,
  LabelCounts,
  NO_AGENTS,
} from '../../../detection/fleet/counts.js';
import { countUnread } from '../../../paging/bell.js';
import { countOpenIncidents } from '../../../paging/incidents/incidents.js';
import { Episode, listEpisodes } from '../../../paging/outages/episodes.js';
import { countHeld } from '../../../paging/outages/store.js';
import { requireAgent, requireProspect } from '../../../reports/agents.js';
import { wouldBeHeard } from '../../../reports/coverage.js';
import { Explanation, explain } from '../../../reports/explanation.js';
import { Name, Timestamp } from '../../../support/fields.js';
import { DAY, toIso } from '../../../support/time.js';
import { GapView, listGaps } from '../../../time/gaps.js';
import type { Uses } from '../../api.js';
import { type Api, IN_PROJECT, ItemParams, itemRoute, ProjectParams } from '../../api.js';
import { principalOf } from '../../authentication.js';
import { SharedAnswers } from '../../shared-answers.js';

const Summary = z.object({
  now: Timestamp,
  watching: z
    .boolean()
    .describe('False while this replica cannot store heartbeats, when states may be out of date.'),
  agents: ConditionCounts.describe('In a large fleet these can be some seconds old.'),
  held: z
    .number()
    .describe('Of the agents that are down, those that a silence, a parent or a pool keeps from paging.'),
  openIncidents: z.number(),
  unacknowledgedIncidents: z.number(),
  unread: z.number().describe("The caller's unread bell items, up to 100."),
  stall: z.string().nullable().describe("What is wrong with this replica's own work, if anything."),
  failingChannels: z.array(z.string()).describe('The channels whose last send failed.'),
  wouldBeHeard: z.boolean().describe('Whether any working channel is subscribed to outages.'),
});

const AgentTimeline = z.object({
  from: Timestamp,
  to: Timestamp,
  episodes: z.array(Episode),
  gaps: z.array(GapView),
});

export function overviewRoutes(
  api: Api,
  { db, clock, watchClock, health }: Uses<'db' | 'clock' | 'watchClock' | 'health'>,
): void {
  const counts = new SharedAnswers<Map<string, ConditionCounts>>(clock);
  const held = new SharedAnswers<number>(clock);
  const labelCounts = new SharedAnswers<LabelCounts>(clock);

  api.get(
    `${IN_PROJECT}/summary`,
    { schema: { summary: 'How the project is doing', params: ProjectParams, response: { 200: Summary } } },
    async (request) => {
      const { project } = request.params;
      const { user } = principalOf(request);
      const watched = await watchClock.current(db);
      return {
        now: toIso(watched.now),
        watching: health.isReady,
        agents: (await counts.get('all', () => countConditions(db, watched))).get(project) ?? NO_AGENTS,
        held: await held.get(project, () => countHeld(db, project)),
        ...(await countOpenIncidents(db, project)),
        unread: user ? await countUnread(db, project, user.id) : 0,
        stall: health.findOwnStall() ?? null,
        failingChannels: await failingChannelNames(db, project),
        wouldBeHeard: await wouldBeHeard(db, project),
      };
    },
  );

  api.get(
    `${IN_PROJECT}/fleet`,
    {
      schema: {
        summary: 'Count agents for each value of a label',
        params: ProjectParams,
        querystring: z.object({ groupBy: Name }),
        response: { 200: LabelCounts },
      },
    },
    ({ params: { project }, query: { groupBy } }) =>
      labelCounts.get(`${project} ${groupBy}`, async () =>
        countByLabel(db, await watchClock.current(db), project, groupBy),
      ),
  );

  api.get(
    `${IN_PROJECT}/labels`,
    {
      schema: {
        summary: 'List the names of the labels in use',
        params: ProjectParams,
        response: { 200: z.object({ names: z.array(z.string()) }) },
      },
    },
    async ({ params }) => ({ names: await labelNames(db, params.project) }),
  );

  api.get(
    `${IN_PROJECT}/agents/:id/timeline`,
    {
      schema: {
        summary: "An agent's latest episodes, and the server's gaps",
        params: ItemParams,
        querystring: z.object({ days: z.coerce.number().positive().max(400).default(7) }),
        response: { 200: AgentTimeline },
      },
    },
    async ({ params, query }) => {
      const watched = await watchClock.current(db);
      const { createdAt } = await requireAgent(db, watched, params);
      const from = Math.max(Date.parse(createdAt), Math.floor(watched.now - query.days * DAY));
      const { items } = await listEpisodes(db, params.project, { agentId: params.id, limit: 1000 });
      const episodes = items.filter(({ endedAt }) => endedAt === null || Date.parse(endedAt) > from);
      return { from: toIso(from), to: toIso(watched.now), episodes, gaps: await listGaps(db, from, 1000) };
    },
  );

  api.get(
    `${IN_PROJECT}/agents/:id/explanation`,
    itemRoute('Why an agent has paged or has not, and who would hear', Explanation),
    async ({ params }) =>
      explain(db, params.project, await requireProspect(db, await watchClock.current(db), params)),
  );
}
