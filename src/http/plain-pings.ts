import type { IncomingMessage, ServerResponse } from 'node:http';
import { hashSecret } from '../access/secrets.js';
import type { Credential } from '../ingest/identities.js';
import type { Ping } from '../ingest/ping.js';
import { answerTo, PING_HEADERS, SIGNAL_SUFFIX } from '../ingest/protocol.js';
import type { Uses } from './api.js';
import { headersFor, problemFor, RETRY_SOON } from './problems.js';

/** A token, or a key and an id that needs no decoding or checking, and no query but `create=1`. */
const PLAIN_PING = /^\/ping\/([\w-]+)(?:\/(\w[\w.:@-]{0,199})(\?create=1)?)?$/;

const SUCCESS: Record<string, Ping | undefined> = {
  GET: { isPost: false, signal: { kind: 'success' } },
  HEAD: { isPost: false, signal: { kind: 'success' } },
  POST: { isPost: true, signal: { kind: 'success' } },
};

/**
 * Answers the pings that make up nearly all traffic before the framework sees them, which halves
 * their cost. It says whether it took the request; the routes handle every other form.
 */
export function takePlainPing(
  { db, ingest, defaults }: Uses<'db' | 'ingest' | 'defaults'>,
  url: string,
  request: IncomingMessage,
  response: ServerResponse,
): boolean {
  const { method = '', headers } = request;
  const ping = SUCCESS[method];
  const match = ping && PLAIN_PING.exec(url);
  if (!match || headers['transfer-encoding'] || (headers['content-length'] ?? '0') !== '0') return false;
  const [, secret = '', id, create] = match;
  if (id !== undefined && SIGNAL_SUFFIX.test(id)) return false;

  const credential: Credential = {
    hash: hashSecret(secret),
    agent: id === undefined ? undefined : { id },
    create: create !== undefined,
  };
  ingest
    .receive(credential, ping)
    .then((receipt) => {
      const { status, body, interval } = answerTo(credential, receipt, defaults);
      return response
        .writeHead(status, [...PING_HEADERS, 'stillhere-interval', interval, 'content-length', body.length])
        .end(body);
    })
    .catch((error: unknown) => {
      const problem = problemFor(error, db.engine);
      const own = { ...headersFor(problem), ...(problem.status === 429 && RETRY_SOON) };
      response
        .writeHead(problem.status, [...PING_HEADERS, ...Object.entries(own).flat()])
        .end(JSON.stringify(problem));
    });
  return true;
}
