import { z } from 'zod';
import { issueFirstToken, removeAgentAndRevoke } from '../../../access/agent-tokens.js';
import { adoptAgent } from '../../../access/enrolment-keys.js';
import { GivenSecret } from '../../../access/secrets.js';
import { saveAgents } from '../../../agents/commands.js';
import { AgentChanges, type AgentRef, NewAgent } from '../../../agents/fields.js';
import type { Queries } from '../../../db/database.js';
import type { Page } from '../../../db/page.js';
import { JobEvent, listJobEvents } from '../../../detection/jobs/signals.js';
import { Agent, AgentQuery, listAgents, requireAgent } from '../../../reports/agents.js';
import { single } from '../../../support/collections.js';
import { Name } from '../../../support/fields.js';
import type { Uses } from '../../api.js';
import {
  type Api,
  addRemoval,
  changeRoute,
  IN_PROJECT,
  ItemParams,
  itemRoute,
  listRoute,
  ProjectParams,
  pageOf,
} from '../../api.js';
import { SharedAnswers } from '../../shared-answers.js';

export const ShownOnce = z.object({ token: z.string(), pingUrl: z.string() });

export function shownOnce(publicUrl: string, token: string): z.output<typeof ShownOnce> {
  return { token, pingUrl: `${publicUrl}/ping/${token}` };
}

const Adoption = {
  enrolmentKeyId: Name.optional().describe(
    'Lets that enrolment key send heartbeats for it, as if it had enrolled it.',
  ),
};

export function agentRoutes(
  api: Api,
  {
    db,
    clock,
    watchClock,
    publicUrl,
    audited,
  }: Uses<'db' | 'clock' | 'watchClock' | 'publicUrl' | 'audited'>,
): void {
  const lists = new SharedAnswers<Page<Agent>>(clock);
  const readAgent = async (source: Queries, ref: AgentRef): Promise<Agent> =>
    requireAgent(source, await watchClock.current(source), ref);

  api.post(
    `${IN_PROJECT}/agents`,
    {
      schema: {
        summary: 'Add an agent',
        params: ProjectParams,
        body: NewAgent.extend({
          ...Adoption,
          token: GivenSecret.optional().describe('A token that the agent already has, instead of a new one.'),
        }),
        response: { 201: Agent.extend(ShownOnce.shape) },
      },
    },
    async (request, reply) => {
      const { project } = request.params;
      const agent = request.body;
      const created = await audited(request, project, async (tx) => {
        const key = single(await saveAgents(tx, { create: [agent] }));
        if (agent.enrolmentKeyId) await adoptAgent(tx, agent.enrolmentKeyId, key);
        const { token } = await issueFirstToken(tx, key, agent.token);
        return { ...(await readAgent(tx, { project, id: agent.id })), ...shownOnce(publicUrl(), token) };
      });
      return reply.code(201).send(created);
    },
  );

  api.get(
    `${IN_PROJECT}/agents`,
    listRoute('List agents', AgentQuery, Agent),
    ({ params, query, headers, url }) => {
      const list = async (): Promise<Page<Agent>> =>
        listAgents(db, await watchClock.current(db), params.project, query);
      return headers['cache-control']?.includes('max-stale') ? lists.get(url, list) : list();
    },
  );

  api.get(`${IN_PROJECT}/agents/:id`, itemRoute('Read an agent', Agent), ({ params }) =>
    readAgent(db, params),
  );

  api.get(
    `${IN_PROJECT}/agents/:id/events`,
    {
      // A job's output may hold secrets.
      config: { access: 'operator' },
      schema: {
        summary: "List a job's latest starts, finishes and output",
        params: ItemParams,
        response: { 200: pageOf(JobEvent) },
      },
    },
    async ({ params }) => ({
      items: await listJobEvents(db, params.project, (await readAgent(db, params)).id),
      nextCursor: null,
    }),
  );

  api.patch(
    `${IN_PROJECT}/agents/:id`,
    changeRoute('Change an agent', AgentChanges.extend(Adoption), Agent),
    (request) => {
      const { params, body } = request;
      return audited(request, params.project, async (tx) => {
        const key = single(await saveAgents(tx, { update: [{ ...body, id: params.id }] }));
        if (body.enrolmentKeyId) await adoptAgent(tx, body.enrolmentKeyId, key);
        return readAgent(tx, params);
      });
    },
  );

  addRemoval(api, audited, 'agents', 'Remove an agent, which ends its open episode', removeAgentAndRevoke);
}
