import { z } from 'zod';
import { PageQuery } from '../../../db/page.js';
import {
  Channel,
  ChannelChanges,
  channelStore,
  configOf,
  createChannels,
  mergeConfig,
  NewChannel,
  toChannel,
  typeOf,
} from '../../../delivery/channel-store.js';
import { AddressCheck, type AddressCheckOptions } from '../../../delivery/net/address-check.js';
import {
  createSubscriptions,
  deleteSubscriptions,
  NewSubscription,
  Subscription,
  subscriptionStore,
  toSubscription,
} from '../../../paging/subscriptions.js';
import { editChannels, removeChannels } from '../../../paging/threads/closing.js';
import { single } from '../../../support/collections.js';
import type { Uses } from '../../api.js';
import {
  type Api,
  addRemoval,
  authorOf,
  changeRoute,
  creationRoute,
  IN_PROJECT,
  itemRoute,
  listRoute,
} from '../../api.js';

const TestResult = z.object({ ok: z.boolean(), error: z.string().nullable() });

export function channelRoutes(
  api: Api,
  services: Uses<'db' | 'keyring' | 'dispatcher' | 'audited'> & AddressCheckOptions,
): void {
  const { db, keyring, dispatcher, audited } = services;

  api.post(
    `${IN_PROJECT}/channels`,
    creationRoute('Add a channel', NewChannel, Channel.extend({ secret: z.string().optional() })),
    async (request, reply) => {
      const { params, body } = request;
      const { trusted } = authorOf(request, params.project);
      await new AddressCheck(services).require(['config'], typeOf(body), body.config, trusted);
      const created = await audited(request, params.project, (tx) => createChannels(tx, keyring, [body]));
      return reply.code(201).send(single(created));
    },
  );

  api.get(`${IN_PROJECT}/channels`, listRoute('List channels', PageQuery, Channel), ({ params, query }) =>
    channelStore.list(db, params.project, query, toChannel, 'name'),
  );

  api.get(`${IN_PROJECT}/channels/:id`, itemRoute('Read a channel', Channel), async ({ params }) =>
    toChannel(await channelStore.require(db, params.project, params.id)),
  );

  api.patch(
    `${IN_PROJECT}/channels/:id`,
    changeRoute('Change a channel', ChannelChanges, Channel),
    async (request) => {
      const { project, id } = request.params;
      // Any new setting makes the whole channel its author's, so an address that stays is checked too.
      if (request.body.config) {
        const channel = await channelStore.require(db, project, id);
        const type = typeOf(channel);
        const merged = type.config.safeParse(
          mergeConfig(type, configOf(keyring, channel), request.body.config),
        );
        const { trusted } = authorOf(request, project);
        if (merged.success) await new AddressCheck(services).require(['config'], type, merged.data, trusted);
      }
      return single(
        await audited(request, project, (tx) => editChannels(tx, keyring, [{ ...request.body, id }])),
      );
    },
  );

  addRemoval(api, audited, 'channels', 'Remove a channel, with its subscriptions and deliveries', (tx, id) =>
    removeChannels(tx, keyring, [id]),
  );

  api.post(
    `${IN_PROJECT}/channels/:id/test`,
    itemRoute('Send a test message', TestResult),
    async ({ params }) => {
      const result = await dispatcher.test(await channelStore.require(db, params.project, params.id));
      return result.outcome === 'delivered' ? { ok: true, error: null } : { ok: false, error: result.error };
    },
  );

  api.post(
    `${IN_PROJECT}/subscriptions`,
    creationRoute('Subscribe a channel to events', NewSubscription, Subscription),
    async (request, reply) => {
      const created = await audited(request, request.params.project, (tx) =>
        createSubscriptions(tx, [request.body]),
      );
      return reply.code(201).send(single(created));
    },
  );

  api.get(
    `${IN_PROJECT}/subscriptions`,
    listRoute('List subscriptions', PageQuery, Subscription),
    ({ params, query }) => subscriptionStore.list(db, params.project, query, toSubscription, 'id'),
  );

  addRemoval(api, audited, 'subscriptions', 'Remove a subscription', (tx, id) =>
    deleteSubscriptions(tx, [id]),
  );
}
