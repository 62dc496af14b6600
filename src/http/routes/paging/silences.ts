import { sql } from 'kysely';
import { z } from 'zod';
import { LabelPairs } from '../../../agents/labels.js';
import { searchAgents } from '../../../agents/search.js';
import { countAgents } from '../../../agents/select.js';
import {
  createSilences,
  endSilence,
  listSilences,
  NewSilence,
  Silence,
  SilenceQuery,
} from '../../../paging/holds/silences.js';
import { pluck, single } from '../../../support/collections.js';
import type { Uses } from '../../api.js';
import { type Api, creationRoute, IN_PROJECT, itemRoute, listRoute, ProjectParams } from '../../api.js';

const Preview = z.object({
  count: z.number(),
  sample: z.array(z.string()).describe('The first ten ids.'),
});

const operator = { access: 'operator' } as const;

export function silenceRoutes(api: Api, { db, audited }: Uses<'db' | 'audited'>): void {
  api.post(
    `${IN_PROJECT}/silences`,
    { config: operator, ...creationRoute('Add a silence', NewSilence, Silence) },
    async (request, reply) => {
      const created = await audited(request, request.params.project, (tx) =>
        createSilences(tx, [request.body]),
      );
      return reply.code(201).send(single(created));
    },
  );

  api.get(`${IN_PROJECT}/silences`, listRoute('List silences', SilenceQuery, Silence), ({ params, query }) =>
    listSilences(db, params.project, query),
  );

  api.get(
    `${IN_PROJECT}/silences/preview`,
    {
      schema: {
        summary: 'Say which agents a selector matches',
        params: ProjectParams,
        querystring: z.object({ label: LabelPairs.optional() }),
        response: { 200: Preview },
      },
    },
    async ({ params: { project }, query: { label: labels = {} } }) => {
      const { items } = await searchAgents(db, project, { labels, limit: 10 }, (agents) => agents);
      return {
        count: await countAgents(db, project, labels, sql`true`),
        sample: pluck(items, 'id'),
      };
    },
  );

  api.delete(
    `${IN_PROJECT}/silences/:id`,
    { config: operator, ...itemRoute('End a silence now', Silence) },
    (request) => audited(request, request.params.project, (tx) => endSilence(tx, request.params.id)),
  );
}
