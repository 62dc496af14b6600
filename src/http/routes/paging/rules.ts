import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { resetBreaker } from '../../../automation/breaker.js';
import { Firing, listFirings } from '../../../automation/firings.js';
import { NewRule, Rule, RuleChanges, toRule } from '../../../automation/rule.js';
import {
  automationIsOn,
  createRule,
  deleteRule,
  listRules,
  lockRule,
  type RuleAuthor,
  switchAutomation,
  updateRule,
} from '../../../automation/rule-store.js';
import { PageQuery } from '../../../db/page.js';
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
import { principalOf } from '../../authentication.js';

const SavedRule = Rule.extend({
  secret: z.string().optional().describe("A new webhook's signing secret, shown once."),
});
const Automation = z.strictObject({ enabled: z.boolean() });

function auditDetails({
  name,
  trigger,
  conditions,
  actions,
  enabled,
  dryRun,
  breaker,
}: Rule): Record<string, unknown> {
  return { name, trigger, conditions, actions, enabled, dryRun, breaker };
}

export function ruleRoutes(api: Api, { replica }: RouteContext): void {
  const { db, keyring } = replica;
  const authorOf = (request: FastifyRequest): RuleAuthor => ({
    keyring,
    trusted: principalOf(request).instanceAdmin,
  });

  api.post(
    `${IN_PROJECT}/rules`,
    { schema: { summary: 'Add a rule', params: ProjectParams, body: NewRule, response: { 201: SavedRule } } },
    async (request, reply) => {
      const { params, body } = request;
      const created = await audited(replica, request, params.project, async (tx, record) => {
        const rule = await createRule(tx, authorOf(request), params.project, body);
        record('rule.created', rule.id, auditDetails(rule));
        return rule;
      });
      return reply.code(201).send(created);
    },
  );

  api.get(
    `${IN_PROJECT}/rules`,
    {
      schema: {
        summary: 'List rules',
        params: ProjectParams,
        querystring: PageQuery,
        response: { 200: pageOf(Rule) },
      },
    },
    ({ params, query }) => listRules(db, params.project, query),
  );

  api.patch(
    `${IN_PROJECT}/rules/:id`,
    {
      schema: {
        summary: 'Change a rule',
        params: ItemParams,
        body: RuleChanges,
        response: { 200: SavedRule },
      },
    },
    (request) => {
      const { project, id } = request.params;
      return audited(replica, request, project, async (tx, record) => {
        const rule = await updateRule(tx, authorOf(request), await lockRule(tx, project, id), request.body);
        record('rule.updated', id, auditDetails(rule));
        return rule;
      });
    },
  );

  api.delete(
    `${IN_PROJECT}/rules/:id`,
    { schema: { summary: 'Remove a rule', params: ItemParams, response: { 204: NoContent } } },
    async (request, reply) => {
      const { project, id } = request.params;
      await audited(replica, request, project, async (tx, record) => {
        record('rule.deleted', id, { name: (await lockRule(tx, project, id)).name });
        await deleteRule(tx, id);
      });
      return reply.code(204).send(null);
    },
  );

  api.post(
    `${IN_PROJECT}/rules/:id/reset`,
    { schema: { summary: "Close a rule's circuit breaker", params: ItemParams, response: { 200: Rule } } },
    (request) => {
      const { project, id } = request.params;
      return audited(replica, request, project, async (tx, record) => {
        record('rule.breaker_reset', id, { name: (await lockRule(tx, project, id)).name });
        return toRule(await resetBreaker(tx, id));
      });
    },
  );

  api.get(
    `${IN_PROJECT}/rules/:id/firings`,
    {
      schema: {
        summary: "List a rule's firings, dry runs included",
        params: ItemParams,
        querystring: PageQuery,
        response: { 200: pageOf(Firing) },
      },
    },
    ({ params, query }) => listFirings(db, params.project, params.id, query),
  );

  api.get(
    `${IN_PROJECT}/automation`,
    { schema: { summary: 'Read the kill switch', params: ProjectParams, response: { 200: Automation } } },
    async ({ params }) => ({ enabled: await automationIsOn(db, params.project) }),
  );

  api.put(
    `${IN_PROJECT}/automation`,
    {
      schema: {
        summary: "Stop or resume all of the project's rules",
        params: ProjectParams,
        body: Automation,
        response: { 200: Automation },
      },
    },
    (request) => {
      const { params, body } = request;
      return audited(replica, request, params.project, async (tx, record) => {
        await switchAutomation(tx, params.project, body.enabled);
        record(body.enabled ? 'automation.resumed' : 'automation.stopped', params.project);
        return body;
      });
    },
  );
}
