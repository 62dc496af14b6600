import type { IncomingMessage, ServerResponse } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { hashSecret } from '../access/secrets.js';
import { OUTPUT_BYTES } from '../client/wire.js';
import type { Dialect } from '../ingest/dialects/dialect.js';
import { healthchecks } from '../ingest/dialects/healthchecks.js';
import { kuma } from '../ingest/dialects/kuma.js';
import { addressOf } from '../ingest/forms/address.js';
import { bodyOf } from '../ingest/forms/body.js';
import type { Receipt } from '../ingest/ingest.js';
import { intervalSecondsOf } from '../ingest/interval.js';
import type { Log } from '../support/log.js';
import { SECOND } from '../support/time.js';
import type { Uses } from './api.js';
import { discardRest } from './discard.js';
import { headersFor, problemFor, RETRY_SOON } from './problems.js';

const DIALECTS = [healthchecks, kuma];

/** The headers of every answer to a ping, as alternating names and values. */
const PING_HEADERS = Object.entries({
  'cache-control': 'no-store',
  'access-control-allow-origin': '*',
  'ping-body-limit': String(OUTPUT_BYTES),
}).flat();

export type PingServices = Uses<'db' | 'ingest' | 'defaults'> & { log: Log };

/** A browser asks this before it sends a page's ping, and the question is no ping itself. */
function answerPreflight({ headers }: IncomingMessage, response: ServerResponse): void {
  const allowed = {
    'access-control-allow-methods': '*',
    'access-control-allow-headers': headers['access-control-request-headers'] ?? '*',
    'access-control-max-age': '7200',
  };
  response.writeHead(204, [...PING_HEADERS, ...Object.entries(allowed).flat()]).end();
}

async function answer(
  { ingest, defaults }: PingServices,
  dialect: Dialect,
  path: string,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  // A secret has only these characters, so whatever follows it is read as the rest of the URL.
  const secret = /^[\w-]*/.exec(path)?.[0] ?? '';
  const [hash, address] = [hashSecret(secret), addressOf(path.slice(secret.length))];
  const [isPost, readBody] = [request.method === 'POST', bodyOf(request)];
  let receipt: Receipt | undefined;
  for (const { credential, ping } of dialect.readingsOf(hash, address, ingest.kindOf(hash))) {
    receipt = await ingest.receive(credential, { isPost, readBody, ...ping });
    if (receipt) break;
  }
  const { status, type, body } = dialect.answerTo(receipt, address);
  const headers = [...PING_HEADERS, 'content-type', type, 'content-length', body.length];
  if (receipt) headers.push('stillhere-interval', intervalSecondsOf(receipt, defaults));
  if (receipt?.ignored) headers.push('stillhere-ignored', receipt.ignored.join('; '));
  if (readBody) await discardRest(request);
  response.writeHead(status, headers).end(body);
}

async function refuse(
  { db, log }: PingServices,
  error: unknown,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const problem = problemFor(error, db.engine);
  if (problem.status === 500) log.error({ err: error }, 'A ping failed');
  // A sender that ignores the header would otherwise keep the server busy with refusals.
  await Promise.all([problem.status === 429 && sleep(SECOND), discardRest(request)]);
  const own = { ...headersFor(problem), ...(problem.status === 429 && RETRY_SOON) };
  response
    .writeHead(problem.status, [...PING_HEADERS, ...Object.entries(own).flat()])
    .end(JSON.stringify(problem));
}

/**
 * Takes the request if it is a ping, and says whether it was. Pings go round the framework, which would double their
 * cost and would refuse some for their form.
 */
export function takePing(
  services: PingServices,
  url: string,
  request: IncomingMessage,
  response: ServerResponse,
): boolean {
  for (const dialect of DIALECTS) {
    const prefix = dialect.prefix.exec(url)?.[0];
    if (prefix === undefined) continue;
    if (request.method === 'OPTIONS' && request.headers['access-control-request-method']) {
      answerPreflight(request, response);
    } else {
      answer(services, dialect, url.slice(prefix.length), request, response).catch((error: unknown) =>
        refuse(services, error, request, response),
      );
    }
    return true;
  }
  return false;
}

const METHODS = ['get', 'head', 'post', 'put', 'patch', 'delete', 'options'];

/** The pings' part of the OpenAPI document. */
export function pingPaths(): Record<string, object> {
  const paths = DIALECTS.flatMap(({ documented }) => documented).map(({ path, summary, parameters }) => {
    const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
      name,
      in: 'path',
      required: true,
      schema: { type: 'string' },
    }));
    const inQuery = Object.entries(parameters).map(([name, schema]) => {
      const { description, type } = z.toJSONSchema(schema, { io: 'input' });
      return { name, in: 'query', description, schema: { type } };
    });
    const operation = {
      summary,
      security: [],
      parameters: [...inPath, ...inQuery],
      responses: { '2XX': { description: 'It is stored.' }, default: { description: 'It is not stored.' } },
    };
    return [path, Object.fromEntries(METHODS.map((method) => [method, operation]))];
  });
  return Object.fromEntries(paths);
}
