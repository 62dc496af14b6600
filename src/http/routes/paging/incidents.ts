import { IncidentMessage, listIncidentMessages } from '../../../delivery/delivery-log.js';
import { acknowledgeEpisode, acknowledgeIncident } from '../../../paging/acknowledgements.js';
import { Incident, incidentStore, listIncidents, toIncident } from '../../../paging/incidents/incidents.js';
import {
  Episode,
  EpisodeQuery,
  listEpisodes,
  requireEpisode,
  toEpisode,
} from '../../../paging/outages/episodes.js';
import type { Uses } from '../../api.js';
import { type Api, IN_PROJECT, ItemParams, itemRoute, listRoute, pageOf } from '../../api.js';

export function incidentRoutes(api: Api, { db, audited }: Uses<'db' | 'audited'>): void {
  api.get(
    `${IN_PROJECT}/incidents`,
    listRoute('List incidents: outages that have one cause', EpisodeQuery.omit({ agentId: true }), Incident),
    ({ params, query }) => listIncidents(db, params.project, query),
  );

  api.get(`${IN_PROJECT}/incidents/:id`, itemRoute('Read an incident', Incident), async ({ params }) =>
    toIncident(await incidentStore.require(db, params.project, params.id)),
  );

  api.get(
    `${IN_PROJECT}/incidents/:id/episodes`,
    {
      schema: {
        summary: "List an incident's episodes",
        params: ItemParams,
        querystring: EpisodeQuery,
        response: { 200: pageOf(Episode) },
      },
    },
    async ({ params: { project, id }, query }) =>
      listEpisodes(db, project, query, (await incidentStore.require(db, project, id)).seq),
  );

  api.get(
    `${IN_PROJECT}/incidents/:id/messages`,
    itemRoute('List the latest requests about an incident, with their attempts', pageOf(IncidentMessage)),
    async ({ params: { project, id } }) => ({
      items: await listIncidentMessages(db, (await incidentStore.require(db, project, id)).seq),
      nextCursor: null,
    }),
  );

  api.post(
    `${IN_PROJECT}/incidents/:id/acknowledge`,
    {
      config: { access: 'operator' },
      ...itemRoute('Acknowledge an incident, with the agents that its messages have counted', Incident),
    },
    (request) => {
      const { project, id } = request.params;
      return audited(request, project, async (tx) => {
        await acknowledgeIncident(tx, id);
        return toIncident(await incidentStore.require(tx, project, id));
      });
    },
  );

  api.post(
    `${IN_PROJECT}/episodes/:id/acknowledge`,
    { config: { access: 'operator' }, ...itemRoute('Acknowledge an episode', Episode) },
    (request) => {
      const { project, id } = request.params;
      return audited(request, project, async (tx) => {
        await acknowledgeEpisode(tx, id);
        return toEpisode(await requireEpisode(tx, project, id));
      });
    },
  );
}
