import { z } from 'zod';
import { PageQuery } from '../../../db/page.js';
import {
  Channel,
  ChannelChanges,
  createChannel,
  deleteChannel,
  listChannels,
  lockChannel,
  NewChannel,
  requireChannel,
  toChannel,
  updateChannel,
} from '../../../delivery/channel-store.js';
import {
  createSubscription,
  deleteSubscription,
  listSubscriptions,
  NewSubscription,
  Subscription,
} from '../../../paging/subscriptions.js';
import { notFound } from '../../../support/errors.js';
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

const TestResult = z.object({ ok: z.boolean(), error: z.string().nullable() });

export function channelRoutes(api: Api, { replica }: RouteContext): void {
  const { db, keyring } = replica;

  api.post(
    `${IN_PROJECT}/channels`,
    {
      schema: {
        summary: 'Add a channel',
        params: ProjectParams,
        body: NewChannel,
        response: { 201: Channel.extend({ secret: z.string().optional() }) },
      },
    },
    async (request, reply) => {
      const { params, body } = request;
      const created = await audited(replica, request, params.project, async (tx, record) => {
        const channel = await createChannel(
          tx,
          keyring,
          { project: params.project, trusted: principalOf(request).instanceAdmin },
          body,
        );
        record('channel.created', channel.id, {
          name: channel.name,
          type: channel.type,
          target: channel.target,
        });
        return channel;
      });
      return reply.code(201).send(created);
    },
  );

  api.get(
    `${IN_PROJECT}/channels`,
    {
      schema: {
        summary: 'List channels',
        params: ProjectParams,
        querystring: PageQuery,
        response: { 200: pageOf(Channel) },
      },
    },
    ({ params, query }) => listChannels(db, params.project, query),
  );

  api.get(
    `${IN_PROJECT}/channels/:id`,
    { schema: { summary: 'Read a channel', params: ItemParams, response: { 200: Channel } } },
    async ({ params }) => toChannel(await requireChannel(db, params.project, params.id)),
  );

  api.patch(
    `${IN_PROJECT}/channels/:id`,
    {
      schema: {
        summary: 'Change a channel',
        params: ItemParams,
        body: ChannelChanges,
        response: { 200: Channel },
      },
    },
    async (request) => {
      const { params, body } = request;
      const changed = await audited(replica, request, params.project, async (tx, record) => {
        const channel = await updateChannel(
          tx,
          keyring,
          await lockChannel(tx, params.project, params.id),
          body,
          principalOf(request).instanceAdmin,
        );
        const settings = Object.keys(body.config ?? {});
        record('channel.updated', channel.id, { name: channel.name, target: channel.target, settings });
        return channel;
      });
      replica.loops.delivery.wake();
      return changed;
    },
  );

  api.delete(
    `${IN_PROJECT}/channels/:id`,
    {
      schema: {
        summary: 'Remove a channel, with its subscriptions and deliveries',
        params: ItemParams,
        response: { 204: NoContent },
      },
    },
    async (request, reply) => {
      const { project, id } = request.params;
      await audited(replica, request, project, async (tx, record) => {
        const { name } = await lockChannel(tx, project, id);
        await deleteChannel(tx, id);
        record('channel.deleted', id, { name });
      });
      return reply.code(204).send(null);
    },
  );

  api.post(
    `${IN_PROJECT}/channels/:id/test`,
    { schema: { summary: 'Send a test message', params: ItemParams, response: { 200: TestResult } } },
    async ({ params }) => {
      const result = await replica.dispatcher.test(await requireChannel(db, params.project, params.id));
      return result.outcome === 'delivered' ? { ok: true, error: null } : { ok: false, error: result.error };
    },
  );

  api.post(
    `${IN_PROJECT}/subscriptions`,
    {
      schema: {
        summary: 'Subscribe a channel to events',
        params: ProjectParams,
        body: NewSubscription,
        response: { 201: Subscription },
      },
    },
    async (request, reply) => {
      const { params, body } = request;
      const created = await audited(replica, request, params.project, async (tx, record) => {
        const subscription = await createSubscription(tx, params.project, body);
        record('subscription.created', subscription.id, body);
        return subscription;
      });
      return reply.code(201).send(created);
    },
  );

  api.get(
    `${IN_PROJECT}/subscriptions`,
    {
      schema: {
        summary: 'List subscriptions',
        params: ProjectParams,
        querystring: PageQuery,
        response: { 200: pageOf(Subscription) },
      },
    },
    ({ params, query }) => listSubscriptions(db, params.project, query),
  );

  api.delete(
    `${IN_PROJECT}/subscriptions/:id`,
    { schema: { summary: 'Remove a subscription', params: ItemParams, response: { 204: NoContent } } },
    async (request, reply) => {
      const { project, id } = request.params;
      await audited(replica, request, project, async (tx, record) => {
        const removed = await deleteSubscription(tx, project, id);
        if (!removed) throw notFound('subscription', id);
        record('subscription.deleted', id, { channelId: removed.channelId });
      });
      return reply.code(204).send(null);
    },
  );
}
