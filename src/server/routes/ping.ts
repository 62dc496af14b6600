import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import type { StoredStatus } from '../../db/schema.js';
import { AgentId, Status } from '../../directory/agent.js';
import { Refusal } from '../../support/errors.js';
import type { Api, RouteContext } from '../api.js';
import type { Credential } from '../ingest.js';
import { credentialOf, EnrolmentQuery, intervalSecondsOf } from '../protocol.js';

const PingQuery = EnrolmentQuery.extend({
  status: z.string().toUpperCase().pipe(Status).optional().describe("Also sets the agent's status."),
});

export function pingRoutes(api: Api, { replica }: RouteContext): void {
  // A ping counts whatever its body holds.
  api.addHook('onRequest', (request, _reply, done) => {
    delete request.raw.headers['content-type'];
    done();
  });
  api.removeAllContentTypeParsers();
  api.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, _body, done) => done(null));

  async function ping(
    credential: Credential,
    status: StoredStatus | undefined,
    reply: FastifyReply,
  ): Promise<string> {
    const beat = await replica.ingest.beat(credential);
    if (!beat) {
      const hint = credential.agent ? 'key or agent. Add ?create=1 to enrol a new agent' : 'token';
      throw new Refusal('not_found', `Unknown ${hint}.`);
    }
    if (status) await replica.selfReports.status(beat.key, status);
    reply.code(beat.created ? 201 : 200).headers({
      'cache-control': 'no-store',
      'stillhere-interval': intervalSecondsOf(beat, replica.settings.defaults),
    });
    return beat.created ? 'Created' : 'OK';
  }

  api.route({
    method: ['GET', 'HEAD', 'POST'],
    url: '/ping/:token',
    schema: {
      summary: "A heartbeat, with the agent's token",
      security: [],
      params: z.object({ token: z.string() }),
      querystring: PingQuery,
      response: { 200: z.string(), 201: z.string() },
    },
    handler: ({ params, query }, reply) => ping(credentialOf(params.token, query), query.status, reply),
  });

  api.route({
    method: ['GET', 'HEAD', 'POST'],
    url: '/ping/:key/:id',
    schema: {
      summary: 'A heartbeat, with an enrolment key',
      security: [],
      params: z.object({ key: z.string(), id: AgentId }),
      querystring: PingQuery.omit({ id: true }),
      response: { 200: z.string(), 201: z.string() },
    },
    handler: ({ params, query }, reply) =>
      ping(credentialOf(params.key, { ...query, id: params.id }), query.status, reply),
  });
}
