import { request as httpRequest, type IncomingMessage, type RequestOptions } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { Refusal } from './errors.js';
import type { Status } from './options.js';
import {
  fieldOf,
  handshakeWithin,
  intervalMsOf,
  MAX_ANSWER_BYTES,
  PROBLEM_TYPE_PREFIX,
  sendUnreferenced,
  type Target,
  urlOf,
} from './wire.js';

/** A ping without a suffix is a bare heartbeat, which ends no run. */
export interface Ping {
  status?: Status | undefined;
  suffix?: string;
  runId?: string;
  ranMs?: number;
  body?: Buffer | string;
}

function post(url: URL, body: Ping['body'], options: RequestOptions): Promise<IncomingMessage> {
  const send = url.protocol === 'https:' ? httpsRequest : httpRequest;
  return new Promise((resolve, reject) => {
    // Each ping opens a connection: a pooled one may be dead, or busy with the application's requests.
    sendUnreferenced(
      send(url, { method: 'POST', agent: false, ...options }, resolve).on('error', reject),
      body,
    );
  });
}

async function bodyOf(response: IncomingMessage): Promise<string> {
  let body = '';
  for await (const chunk of response.setEncoding('utf8')) {
    body += String(chunk);
    if (body.length > MAX_ANSWER_BYTES) break;
  }
  return body;
}

function isUnknownCredential(type: unknown, { statusCode, headers }: IncomingMessage): boolean {
  // A 0.1.0 server's problems have no type. Of its 404s, only those of a ping route have this header.
  if (type === 'about:blank') return statusCode === 404 && 'ping-body-limit' in headers;
  return type === `${PROBLEM_TYPE_PREFIX}unknown_credential`;
}

function unknownCredential({ enrolment, create }: Target): string {
  if (!enrolment) return 'the token is unknown or revoked, or its agent was removed';
  return create ? 'the key is unknown or revoked' : 'the key was revoked or the agent removed';
}

/** One ping over HTTP. Resolves to the interval, in milliseconds. */
export async function ping(
  target: Target,
  { status, suffix, runId, ranMs, body }: Ping,
  abandoned: AbortSignal,
): Promise<number> {
  const url = urlOf(target, `ping/${target.secret}${suffix ? `/${suffix}` : ''}`);
  if (!suffix) url.searchParams.set('bare', '1');
  if (ranMs !== undefined) url.searchParams.set('ranSeconds', (ranMs / 1000).toFixed(3));
  if (runId) url.searchParams.set('rid', runId);
  if (status) url.searchParams.set('status', status);
  const response = await post(url, body, { signal: abandoned, ...handshakeWithin(target.answerTimeoutMs) });
  const { statusCode = 0, headers } = response;
  const answer = await bodyOf(response);
  const detail = fieldOf(answer, 'detail');
  const intervalMs = intervalMsOf(headers['stillhere-interval']);
  if (statusCode < 300 && intervalMs) return intervalMs;
  if (typeof detail !== 'string') throw new Error(`HTTP ${statusCode}, which is not Stillhere's answer`);
  if (isUnknownCredential(fieldOf(answer, 'type'), response)) throw new Refusal(unknownCredential(target));
  if (statusCode === 400 || statusCode === 409) throw new Refusal(detail);
  throw new Error(`HTTP ${statusCode}: ${detail}`);
}
