import { z } from 'zod';
import { issueToken } from '../../../access/agent-tokens.js';
import { adoptAgent } from '../../../access/enrolment-keys.js';
import { GivenSecret } from '../../../access/secrets.js';
import { AgentChanges, type AgentRef, NewAgent } from '../../../agents/fields.js';
import { deleteAgent, insertAgent, lockAgent, updateAgent } from '../../../agents/store.js';
import type { Queries, Transaction } from '../../../db/database.js';
import type { Page } from '../../../db/page.js';
import { Agent, AgentQuery, listAgents, requireAgent } from '../../../detection/fleet/agents.js';
import { JobEvent, listJobEvents } from '../../../detection/jobs/runs.js';
import { notFound, Refusal } from '../../../support/errors.js';
import { Name } from '../../../support/fields.js';
import {
  type Api,
  audited,
  IN_PROJECT,
  ItemParams,
  NoContent,
  ProjectParams,
  pageOf,
  type RouteContext,
} from '../../api.js';
import { SharedAnswers } from '../../shared-answers.js';

export const ShownOnce = z.object({ token: z.string(), pingUrl: z.string() });

export function shownOnce(context: RouteContext, token: string): z.output<typeof ShownOnce> {
  return { token, pingUrl: `${context.publicUrl()}/ping/${token}` };
}

const Adoption = {
  enrolmentKeyId: Name.optional().describe('Lets that enrolment key beat for it, as if it had enrolled it.'),
};

export async function requireLockedAgent(tx: Transaction, ref: AgentRef): Promise<number> {
  const key = await lockAgent(tx, ref);
  if (key === undefined) throw notFound('agent', ref.id);
  return key;
}

/** Metadata and an endpoint may hold secrets, and the audit log can never forget one. */
function auditDetails({ metadata, endpoint, ...rest }: AgentChanges): Record<string, unknown> {
  return { ...rest, metadata: metadata && '(changed)', endpoint: endpoint && '(changed)' };
}

export function agentRoutes(api: Api, context: RouteContext): void {
  const { replica } = context;
  const { db, timelines } = replica;

  const lists = new SharedAnswers<Page<Agent>>(replica.clock);
  const readAgent = async (source: Queries, ref: AgentRef): Promise<Agent> =>
    requireAgent(source, await timelines.current(source), ref);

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
      const { id, token: given, ...fields } = request.body;
      const created = await audited(replica, request, project, async (tx, record) => {
        const key = await insertAgent(tx, project, request.body);
        if (key === undefined)
          throw new Refusal('conflict', `id: there is already an agent ${JSON.stringify(id)}`);
        if (fields.enrolmentKeyId) await adoptAgent(tx, project, fields.enrolmentKeyId, key);
        const { token } = await issueToken(tx, key, given);
        record('agent.created', id, auditDetails(fields));
        return { ...(await readAgent(tx, { project, id })), ...shownOnce(context, token) };
      });
      replica.loops.sweep.wake();
      return reply.code(201).send(created);
    },
  );

  api.get(
    `${IN_PROJECT}/agents`,
    {
      schema: {
        summary: 'List agents',
        params: ProjectParams,
        querystring: AgentQuery,
        response: { 200: pageOf(Agent) },
      },
    },
    ({ params, query, headers, url }) => {
      const list = async (): Promise<Page<Agent>> =>
        listAgents(db, await timelines.current(db), params.project, query);
      return headers['cache-control']?.includes('max-stale') ? lists.get(url, list) : list();
    },
  );

  api.get(
    `${IN_PROJECT}/agents/:id`,
    { schema: { summary: 'Read an agent', params: ItemParams, response: { 200: Agent } } },
    ({ params }) => readAgent(db, params),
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
    {
      schema: {
        summary: 'Change an agent',
        params: ItemParams,
        body: AgentChanges.extend(Adoption),
        response: { 200: Agent },
      },
    },
    async (request) => {
      const { params, body } = request;
      const agent = await audited(replica, request, params.project, async (tx, record) => {
        const key = await requireLockedAgent(tx, params);
        await updateAgent(tx, key, body);
        if (body.enrolmentKeyId) await adoptAgent(tx, params.project, body.enrolmentKeyId, key);
        record('agent.updated', params.id, auditDetails(body));
        return readAgent(tx, params);
      });
      replica.loops.sweep.wake();
      return agent;
    },
  );

  api.delete(
    `${IN_PROJECT}/agents/:id`,
    {
      schema: {
        summary: 'Remove an agent, which ends its open episode',
        params: ItemParams,
        response: { 204: NoContent },
      },
    },
    async (request, reply) => {
      const { params } = request;
      const removedKey = await audited(replica, request, params.project, async (tx, record) => {
        const key = await deleteAgent(tx, params);
        if (key === undefined) throw notFound('agent', params.id);
        record('agent.deleted', params.id);
        return key;
      });
      replica.noteReturn(removedKey);
      return reply.code(204).send(null);
    },
  );
}
