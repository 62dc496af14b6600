import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { FastifyReply, FastifyRequest, HTTPMethods } from 'fastify';
import { z } from 'zod';
import { AgentId } from '../../../agents/fields.js';
import { PingQuery, pingOf, tailOf } from '../../../ingest/dialects/healthchecks.js';
import { KumaAnswer, KumaQuery, kumaPingOf } from '../../../ingest/dialects/kuma.js';
import type { Credential } from '../../../ingest/identities.js';
import type { Ping } from '../../../ingest/ping.js';
import { answerTo, credentialOf, PING_HEADERS, SIGNAL_SUFFIX } from '../../../ingest/protocol.js';
import { chunks } from '../../../support/collections.js';
import { Refusal } from '../../../support/errors.js';
import { SECOND } from '../../../support/time.js';
import type { Api, Uses } from '../../api.js';
import { RETRY_SOON } from '../../problems.js';

const METHODS: HTTPMethods[] = ['GET', 'HEAD', 'POST', 'PUT', 'DELETE', 'OPTIONS'];

/** Stillhere's own heartbeats, in the form that Healthchecks' and Uptime Kuma's clients send too. */
export function pingRoutes(api: Api, { ingest, defaults }: Uses<'ingest' | 'defaults'>): void {
  // A ping counts whatever its body holds.
  api.addHook('onRequest', (request, reply, done) => {
    delete request.raw.headers['content-type'];
    for (const [name = '', value] of chunks(PING_HEADERS, 2)) reply.header(name, value);
    done();
  });
  api.addHook('onError', async (_request, reply, error) => {
    if (!(error instanceof Refusal && error.kind === 'too_many')) return;
    reply.headers(RETRY_SOON);
    // A sender that ignores the header would otherwise keep the server busy with refusals.
    await sleep(SECOND);
  });
  api.removeAllContentTypeParsers();
  api.addContentTypeParser('*', (_request: FastifyRequest, body: Readable) => tailOf(body));

  async function answer(reply: FastifyReply, credential: Credential, ping: Ping): Promise<string> {
    const { status, body, interval } = answerTo(credential, await ingest.receive(credential, ping), defaults);
    reply.code(status).header('stillhere-interval', interval);
    return body;
  }

  const schema = { security: [], querystring: PingQuery, response: { 200: z.string(), 201: z.string() } };

  api.route({
    method: METHODS,
    url: '/ping/:token',
    schema: {
      ...schema,
      summary: 'A heartbeat, or the success of a job',
      params: z.object({ token: z.string() }),
    },
    async handler(request, reply) {
      const credential = credentialOf(request.params.token, request.query);
      return answer(reply, credential, pingOf(request, undefined, request.query));
    },
  });

  api.route({
    method: METHODS,
    url: '/ping/:key/:id',
    schema: {
      ...schema,
      summary: "A heartbeat with an enrolment key and an id, or a signal with an agent's token",
      description: 'After a token, the last part is start, fail, log, goodbye or an exit code.',
      params: z.object({ key: z.string(), id: AgentId }),
    },
    async handler(request, reply) {
      const { params, query } = request;
      const byKey = credentialOf(params.key, { ...query, id: params.id });
      // An id can look like a signal, so the credential decides which this is.
      const isSignal =
        SIGNAL_SUFFIX.test(params.id) &&
        (query.id !== undefined || !(await ingest.isEnrolmentKey(byKey.hash)));
      const credential = isSignal ? credentialOf(params.key, query) : byKey;
      return answer(reply, credential, pingOf(request, isSignal ? params.id : undefined, query));
    },
  });

  api.route({
    method: METHODS,
    url: '/ping/:key/:id/:signal',
    schema: {
      ...schema,
      summary: 'A signal with an enrolment key and an id',
      params: z.object({ key: z.string(), id: AgentId, signal: z.string() }),
    },
    async handler(request, reply) {
      const { params, query } = request;
      const credential = credentialOf(params.key, { ...query, id: params.id });
      return answer(reply, credential, pingOf(request, params.signal, query));
    },
  });

  api.route({
    method: [...METHODS, 'PATCH'],
    url: '/api/push/:token',
    schema: {
      summary: "Uptime Kuma's push URL: any status but up is a failure",
      security: [],
      params: z.object({ token: z.string() }),
      querystring: KumaQuery,
      response: { 200: KumaAnswer, 404: KumaAnswer },
    },
    async handler({ method, params, query }, reply) {
      if (await ingest.receive(credentialOf(params.token, {}), kumaPingOf(method, query)))
        return { ok: true };
      return reply.code(404).send({ ok: false, msg: 'Unknown token.' });
    },
  });
}
