import type { Readable } from 'node:stream';
import type { FastifyReply, FastifyRequest, HTTPMethods } from 'fastify';
import { z } from 'zod';
import { AgentId, Status } from '../../../agents/fields.js';
import type { Signal } from '../../../detection/jobs/runs.js';
import type { Credential } from '../../../ingest/identities.js';
import type { Ping, Receipt } from '../../../ingest/ingest.js';
import {
  answerTo,
  credentialOf,
  EnrolmentQuery,
  OUTPUT_BYTES,
  PING_HEADERS,
  SIGNAL_SUFFIX,
} from '../../../ingest/protocol.js';
import { chunks } from '../../../support/collections.js';
import { Refusal } from '../../../support/errors.js';
import type { Api, RouteContext } from '../../api.js';

/** The size that Healthchecks takes. */
const MAX_BODY_BYTES = 2_621_440;

const METHODS: HTTPMethods[] = ['GET', 'HEAD', 'POST', 'PUT', 'DELETE', 'OPTIONS'];

const PingQuery = EnrolmentQuery.extend({
  status: z.string().toUpperCase().pipe(Status).optional().describe("Also sets the agent's status."),
  rid: z.guid('must be a UUID').toLowerCase().optional().describe("Pairs a run's start with its finish."),
});
type PingQuery = z.output<typeof PingQuery>;

/** Scripts append to the URL as Uptime Kuma shows it, which already has these. */
const LastGiven = z
  .union([z.string(), z.array(z.string())])
  .transform((given) => [given].flat().at(-1))
  .optional();
const KumaQuery = z.object({ status: LastGiven, msg: LastGiven });

/** Reads a body of any size up to the limit in bounded memory. The end is where a job says what went wrong. */
async function tailOf(body: Readable): Promise<string> {
  let tail = Buffer.alloc(0);
  let bytes = 0;
  for await (const chunk of body.iterator({ destroyOnReturn: false })) {
    bytes += Buffer.byteLength(chunk);
    if (bytes > MAX_BODY_BYTES)
      throw new Refusal('too_large', `body: must be at most ${MAX_BODY_BYTES} bytes`);
    tail = Buffer.concat([tail, chunk]).subarray(-OUTPUT_BYTES);
  }
  return tail.toString().replaceAll('\0', '\uFFFD');
}

function signalOf(suffix: string | undefined): Pick<Signal, 'kind' | 'exitCode'> | 'goodbye' {
  if (suffix === undefined) return { kind: 'success' };
  if (suffix === 'goodbye') return suffix;
  if (suffix === 'start' || suffix === 'log') return { kind: suffix };
  if (suffix === 'fail') return { kind: 'failure' };
  const exitCode = Number(suffix);
  if (!SIGNAL_SUFFIX.test(suffix) || exitCode > 255) {
    throw new Refusal('invalid', 'signal: must be start, fail, log, goodbye or an exit code from 0 to 255');
  }
  return { kind: exitCode === 0 ? 'success' : 'failure', exitCode };
}

function pingOf(
  { method, body }: FastifyRequest,
  suffix: string | undefined,
  { rid, status }: PingQuery,
): Ping {
  const signal = signalOf(suffix);
  const output = typeof body === 'string' ? body : undefined;
  return {
    isPost: method === 'POST',
    status,
    signal: signal === 'goodbye' ? signal : { ...signal, runId: rid, output },
  };
}

/** Stillhere's own heartbeats, in the form that Healthchecks' and Uptime Kuma's clients send too. */
export function pingRoutes(api: Api, { replica }: RouteContext): void {
  const { ingest, settings } = replica;
  // A ping counts whatever its body holds.
  api.addHook('onRequest', (request, reply, done) => {
    delete request.raw.headers['content-type'];
    for (const [name = '', value] of chunks(PING_HEADERS, 2)) reply.header(name, value);
    done();
  });
  api.removeAllContentTypeParsers();
  api.addContentTypeParser('*', (_request: FastifyRequest, body: Readable) => tailOf(body));

  function answer(reply: FastifyReply, credential: Credential, receipt: Receipt | undefined): string {
    const { status, body, interval } = answerTo(credential, receipt, settings.defaults);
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
      return answer(
        reply,
        credential,
        await ingest.receive(credential, pingOf(request, undefined, request.query)),
      );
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
      return answer(
        reply,
        credential,
        await ingest.receive(credential, pingOf(request, isSignal ? params.id : undefined, query)),
      );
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
      return answer(
        reply,
        credential,
        await ingest.receive(credential, pingOf(request, params.signal, query)),
      );
    },
  });

  const KumaAnswer = z.object({ ok: z.boolean(), msg: z.string().optional() });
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
    async handler({ method, params, query: { status, msg } }, reply) {
      const detail = msg
        ?.replaceAll(/\p{Cc}/gu, ' ')
        .slice(0, 200)
        .toWellFormed();
      const signal: Signal =
        !status || status === 'up' ? { kind: 'success' } : { kind: 'failure', detail, output: detail };
      if (await ingest.receive(credentialOf(params.token, {}), { isPost: method === 'POST', signal }))
        return { ok: true };
      return reply.code(404).send({ ok: false, msg: 'Unknown token.' });
    },
  });
}
