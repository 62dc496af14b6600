import { z } from 'zod';
import {
  Attempt,
  Delivery,
  DeliveryQuery,
  listAttempts,
  listDeliveries,
} from '../../../delivery/delivery-log.js';
import { incidentBySeq } from '../../../paging/incidents/incidents.js';
import {
  Episode,
  EpisodeQuery,
  listEpisodes,
  requireEpisode,
  toEpisode,
} from '../../../paging/outages/episodes.js';
import { notFound } from '../../../support/errors.js';
import type { Uses } from '../../api.js';
import { type Api, IN_PROJECT, itemRoute, listRoute, ProjectParams, pageOf } from '../../api.js';

export function historyRoutes(api: Api, { db }: Uses<'db'>): void {
  api.get(`${IN_PROJECT}/episodes`, listRoute('List episodes', EpisodeQuery, Episode), ({ params, query }) =>
    listEpisodes(db, params.project, query),
  );

  api.get(
    `${IN_PROJECT}/episodes/:id`,
    itemRoute('Read an episode', Episode.extend({ incidentId: z.string().nullable() })),
    async ({ params }) => {
      const row = await requireEpisode(db, params.project, params.id);
      return {
        ...toEpisode(row),
        incidentId: row.incidentSeq === null ? null : (await incidentBySeq(db, row.incidentSeq)).id,
      };
    },
  );

  api.get(
    `${IN_PROJECT}/deliveries`,
    listRoute('List deliveries', DeliveryQuery, Delivery),
    ({ params, query }) => listDeliveries(db, params.project, query),
  );

  api.get(
    `${IN_PROJECT}/deliveries/:id/attempts`,
    {
      schema: {
        summary: "List a delivery's latest attempts",
        params: ProjectParams.extend({ id: z.coerce.number().int() }),
        response: { 200: pageOf(Attempt) },
      },
    },
    async ({ params }) => {
      const items = await listAttempts(db, params.project, params.id);
      if (!items) throw notFound('delivery', params.id);
      return { items, nextCursor: null };
    },
  );
}
