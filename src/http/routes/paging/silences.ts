import { z } from 'zod';
import { LabelPairs } from '../../../agents/labels.js';
import { searchAgents } from '../../../agents/search.js';
import { countMatching } from '../../../detection/fleet/counts.js';
import {
  createSilence,
  endSilence,
  listSilences,
  NewSilence,
  Silence,
  SilenceQuery,
} from '../../../paging/holds/silences.js';
import {
  type Api,
  audited,
  IN_PROJECT,
  ItemParams,
  ProjectParams,
  pageOf,
  type RouteContext,
} from '../../api.js';
import { principalOf } from '../../authentication.js';

export const Preview = z.object({
  count: z.number(),
  sample: z.array(z.string()).describe('The first ten ids.'),
});
export type Preview = z.output<typeof Preview>;

const operator = { access: 'operator' } as const;

export function silenceRoutes(api: Api, { replica }: RouteContext): void {
  const { db, timelines } = replica;

  api.post(
    `${IN_PROJECT}/silences`,
    {
      config: operator,
      schema: {
        summary: 'Add a silence',
        params: ProjectParams,
        body: NewSilence,
        response: { 201: Silence },
      },
    },
    async (request, reply) => {
      const { params, body } = request;
      const created = await audited(replica, request, params.project, async (tx, record) => {
        const silence = await createSilence(tx, params.project, principalOf(request).actor, body);
        record('silence.created', silence.id, body);
        return silence;
      });
      return reply.code(201).send(created);
    },
  );

  api.get(
    `${IN_PROJECT}/silences`,
    {
      schema: {
        summary: 'List silences',
        params: ProjectParams,
        querystring: SilenceQuery,
        response: { 200: pageOf(Silence) },
      },
    },
    ({ params, query }) => listSilences(db, params.project, query),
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
      const counts = await countMatching(db, await timelines.current(db), project, labels);
      const { items } = await searchAgents(db, project, { labels, limit: 10 }, (agents) => agents);
      return {
        count: Object.values(counts).reduce((sum, count) => sum + count),
        sample: items.map(({ id }) => id),
      };
    },
  );

  api.delete(
    `${IN_PROJECT}/silences/:id`,
    {
      config: operator,
      schema: { summary: 'End a silence now', params: ItemParams, response: { 200: Silence } },
    },
    (request) => {
      const { project, id } = request.params;
      return audited(replica, request, project, (tx, record) => {
        record('silence.ended', id);
        return endSilence(tx, project, id);
      });
    },
  );
}
