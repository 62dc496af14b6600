import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { resetBreaker } from '../../../automation/breaker.js';
import { channelOf } from '../../../automation/calls.js';
import { Firing, listFirings } from '../../../automation/firings.js';
import { NewRule, Rule, RuleChanges } from '../../../automation/rule.js';
import {
  automationIsOn,
  createRules,
  deleteRules,
  ruleStore,
  ruleViewer,
  switchAutomation,
  updateRules,
} from '../../../automation/rule-store.js';
import { PageQuery } from '../../../db/page.js';
import { configOf } from '../../../delivery/channel-store.js';
import { webhook } from '../../../delivery/channels/webhook.js';
import { AddressCheck, type AddressCheckOptions } from '../../../delivery/net/address-check.js';
import { single } from '../../../support/collections.js';
import type { Uses } from '../../api.js';
import {
  type Api,
  addRemoval,
  authorOf,
  changeRoute,
  creationRoute,
  IN_PROJECT,
  ItemParams,
  itemRoute,
  listRoute,
  ProjectParams,
  pageOf,
} from '../../api.js';

const SavedRule = Rule.extend({
  secret: z.string().optional().describe("A new webhook's signing secret, shown once."),
});
const Automation = z.strictObject({ enabled: z.boolean() });

export function ruleRoutes(
  api: Api,
  services: Uses<'db' | 'keyring' | 'audited'> & AddressCheckOptions,
): void {
  const { db, keyring, audited } = services;

  async function storedUrlOf(project: string, id: string): Promise<unknown> {
    const channel = await channelOf(db, (await ruleStore.require(db, project, id)).id);
    return channel && configOf(keyring, channel).url;
  }

  /** A new secret alone also makes the webhook its author's, so the stored address is checked then. */
  async function checkWebhook(
    request: FastifyRequest,
    { project, id }: { project: string; id?: string },
    { actions = [] }: RuleChanges,
  ): Promise<void> {
    const { trusted } = authorOf(request, project);
    for (const [at, action] of actions.entries()) {
      if (action.type !== 'webhook') continue;
      const url = action.url ?? (action.secret && id && (await storedUrlOf(project, id)));
      if (url) await new AddressCheck(services).require(['actions', at], webhook, { url }, trusted);
    }
  }

  api.post(`${IN_PROJECT}/rules`, creationRoute('Add a rule', NewRule, SavedRule), async (request, reply) => {
    await checkWebhook(request, request.params, request.body);
    const created = await audited(request, request.params.project, (tx) =>
      createRules(tx, keyring, [request.body]),
    );
    return reply.code(201).send(single(created));
  });

  api.get(`${IN_PROJECT}/rules`, listRoute('List rules', PageQuery, Rule), async ({ params, query }) =>
    ruleStore.list(db, params.project, query, await ruleViewer(db, params.project), 'name'),
  );

  api.patch(
    `${IN_PROJECT}/rules/:id`,
    changeRoute('Change a rule', RuleChanges, SavedRule),
    async (request) => {
      const { project, id } = request.params;
      await checkWebhook(request, request.params, request.body);
      return single(
        await audited(request, project, (tx) => updateRules(tx, keyring, [{ ...request.body, id }])),
      );
    },
  );

  addRemoval(api, audited, 'rules', 'Remove a rule', (tx, id) => deleteRules(tx, [id]));

  api.post(`${IN_PROJECT}/rules/:id/reset`, itemRoute("Close a rule's circuit breaker", Rule), (request) =>
    audited(request, request.params.project, async (tx) =>
      (await ruleViewer(tx, tx.project))(await resetBreaker(tx, request.params.id)),
    ),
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
    async (request) => {
      await audited(request, request.params.project, (tx) => switchAutomation(tx, request.body.enabled));
      return request.body;
    },
  );
}
