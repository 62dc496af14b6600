import { IncidentMessage, listIncidentMessages } from '../../../delivery/delivery-log.js';
import {
  Episode,
  EpisodeQuery,
  episodeStore,
  listEpisodes,
  toEpisode,
} from '../../../detection/episodes/episodes.js';
import {
  acknowledge,
  Incident,
  incidentStore,
  listIncidents,
  toIncident,
} from '../../../paging/incidents/incidents.js';
import type { Uses } from '../../api.js';
import { type Api, IN_PROJECT, ItemParams, itemRoute, listRoute, pageOf } from '../../api.js';

export function incidentRoutes(api: Api, { db, audited }: Uses<'db' | 'audited'>): void {
  api.get(
    `${IN_PROJECT}/incidents`,
    listRoute(
      'List incidents: episodes that fell silent together',
      EpisodeQuery.omit({ agentId: true }),
      Incident,
    ),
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
      ...itemRoute('Acknowledge an incident, and the episodes that join it later', Incident),
    },
    (request) => {
      const { project, id } = request.params;
      return audited(request, project, async (tx) => {
        await acknowledge(tx, await incidentStore.require(tx, project, id));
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
        await acknowledge(tx, await episodeStore.require(tx, project, id));
        return toEpisode(await episodeStore.require(tx, project, id));
      });
    },
  );
}
